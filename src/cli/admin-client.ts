// Commands reach a running gateway through its admin port. With none running, they open the channel themselves and
// call the same routes.

import { existsSync } from "node:fs";
import { findAdminToken, findAdminTokenBeside } from "../admin/admin-token.ts";
import { AdminServer } from "../admin/server.ts";
import { errorCode, errorText, UsageError } from "../base/errors.ts";
import { CHANNEL_IN_USE } from "../channel/options.ts";
import { type Config, loadConfig, USUAL_FILE } from "../config/load.ts";
import { cygnusRoutes } from "../cygnus/routes/routes.ts";
import { parseJson } from "../event/json.ts";
import { apiOf } from "../gateway/api.ts";
import { Gateway } from "../gateway/gateway.ts";
import { callListener, ownAddress } from "./own-listener.ts";

type Method = "GET" | "POST";
type Send = (method: Method, path: string, body?: string) => Promise<{ status: number; text: string }>;

export type Ask = <T>(
  method: Method,
  path: string,
  query?: Record<string, string | undefined>,
  body?: object,
) => Promise<T>;

function overNetwork(config: Config, preamble = ""): Send {
  return (method, path, body) => {
    // Each time, since a gateway that has restarted has a new one.
    const admin = findAdminToken(config) ?? config.admin;
    return callListener(admin, method, path, body).catch((error: unknown) => {
      throw new Error(`${preamble}no gateway answers at ${ownAddress(admin)}: ${errorText(error)}`);
    });
  };
}

function inProcess(gateway: Gateway): Send {
  const admin = new AdminServer(apiOf(gateway), cygnusRoutes);
  const headers = { authorization: `Bearer ${admin.ownToken}` };
  return async (method, path, body) => {
    const response = await admin.fetch(new Request(`http://localhost${path}`, { method, headers, body }));
    return { status: response.status, text: await response.text() };
  };
}

function asker(send: Send): Ask {
  return async <T>(method: Method, path: string, query: Record<string, string | undefined> = {}, request?: object) => {
    const given = Object.entries(query).filter((entry): entry is [string, string] => entry[1] !== undefined);
    const { status, text } = await send(
      method,
      `${path}?${new URLSearchParams(given)}`,
      request && JSON.stringify(request),
    );
    if (!text.startsWith("{")) throw new Error(`the admin port answered ${status}, but not as cygnet does`);
    const body = parseJson(text) as { error?: string };
    if (status >= 400) throw status === 400 ? new UsageError(body.error) : new Error(body.error);
    return body as T;
  };
}

/** A gateway runs on when its file has gone bad, and can still be asked. If none answers, the mistake is thrown. */
function configOrGateway(configPath: string | undefined): Config | Ask {
  try {
    return loadConfig(configPath);
  } catch (mistake) {
    const token = findAdminTokenBeside(configPath ?? USUAL_FILE);
    if (!token) throw mistake;
    return asker((method, path, body) => callListener(token, method, path, body).catch(() => Promise.reject(mistake)));
  }
}

/** For commands that keep asking. They must not hold the channel while the gateway wants to start. */
export function runningGateway(configPath: string | undefined): Ask {
  const config = configOrGateway(configPath);
  return typeof config === "function" ? config : asker(overNetwork(config));
}

export async function withGateway<T>(configPath: string | undefined, work: (ask: Ask) => Promise<T>): Promise<T> {
  const config = configOrGateway(configPath);
  if (typeof config === "function") return await work(config);
  const { path } = config.channel;
  if (!existsSync(path))
    throw new Error(`there is no channel at "${path}": no gateway has run with this configuration`);
  const stopped = await Gateway.open(config, { isForCommand: true }).catch((error: unknown) => {
    if (errorCode(error) !== CHANNEL_IN_USE) throw error;
  });
  if (!stopped) return await work(asker(overNetwork(config, "the channel is in use, but ")));
  try {
    return await work(asker(inProcess(stopped)));
  } finally {
    await stopped.stop();
  }
}
