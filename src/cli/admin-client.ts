// Commands reach a running gateway through its admin port. With none running, they open the channel themselves and
// call the same routes.
import { existsSync } from "node:fs";
import { request } from "node:http";
import { createAdminApp } from "../admin/app.ts";
import type { AdminOptions } from "../admin/options.ts";
import { CHANNEL_IN_USE } from "../channel/options.ts";
import { hostAndPort } from "../config/listener.ts";
import { loadConfig } from "../config/load.ts";
import { errorCode, errorText, UsageError } from "../errors.ts";
import { parseJson } from "../event/json.ts";
import { Gateway } from "../gateway.ts";

type Method = "GET" | "POST";
type Send = (method: Method, path: string) => Promise<{ status: number; text: string }>;

export type Ask = <T>(method: Method, path: string, query?: Record<string, string | undefined>) => Promise<T>;

function credentials({ token, users = {} }: AdminOptions): Record<string, string> {
  const [user] = Object.entries(users);
  if (token !== undefined) return { authorization: `Bearer ${token}` };
  return user ? { authorization: `Basic ${Buffer.from(user.join(":")).toString("base64")}` } : {};
}

/** Not fetch, which would obey HTTP_PROXY and give up on a long verify. */
function overNetwork(admin: AdminOptions): Send {
  const host = { "0.0.0.0": "127.0.0.1", "::": "::1" }[admin.host] ?? admin.host;
  return (method, path) =>
    new Promise((resolve, reject) => {
      const fail = (error: Error) =>
        reject(
          new Error(
            `the channel is in use, but no gateway answers at ${hostAndPort(host, admin.port)}: ${errorText(error)}`,
          ),
        );
      const call = request({ host, port: admin.port, method, path, headers: credentials(admin) }, (response) => {
        const chunks: Buffer[] = [];
        response.on("data", (chunk) => chunks.push(chunk)).on("error", fail);
        response.on("end", () => resolve({ status: response.statusCode ?? 0, text: Buffer.concat(chunks).toString() }));
      });
      call.on("error", fail).end();
    });
}

function inProcess(gateway: Gateway): Send {
  const app = createAdminApp(gateway);
  const headers = credentials(gateway.core.config.admin);
  return async (method, path) => {
    const response = await app.request(path, { method, headers });
    return { status: response.status, text: await response.text() };
  };
}

function asker(send: Send): Ask {
  return async <T>(method: Method, path: string, query: Record<string, string | undefined> = {}) => {
    const given = Object.entries(query).filter((entry): entry is [string, string] => entry[1] !== undefined);
    const { status, text } = await send(method, `${path}?${new URLSearchParams(given)}`);
    if (!text.startsWith("{")) throw new Error(`the admin port answered ${status}, but not as cygnet does`);
    const body = parseJson(text) as { error?: string };
    if (status >= 400) throw status === 400 ? new UsageError(body.error) : new Error(body.error);
    return body as T;
  };
}

export async function withGateway<T>(configPath: string | undefined, work: (ask: Ask) => Promise<T>): Promise<T> {
  const config = loadConfig(configPath);
  const { path } = config.channel;
  if (!existsSync(path))
    throw new Error(`there is no channel at "${path}": no gateway has run with this configuration`);
  const stopped = await Gateway.open(config, { isForCommand: true }).catch((error: unknown) => {
    if (errorCode(error) !== CHANNEL_IN_USE) throw error;
  });
  if (!stopped) return await work(asker(overNetwork(config.admin)));
  try {
    return await work(asker(inProcess(stopped)));
  } finally {
    await stopped.stop();
  }
}
