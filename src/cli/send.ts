import { readFileSync } from "node:fs";
import { sleep, systemClock } from "../base/clock.ts";
import { UsageError } from "../base/errors.ts";
import { lifetime } from "../base/options.ts";
import type { CommandStatus } from "../contracts/commands.ts";
import { runningGateway, withGateway } from "./admin-client.ts";
import { CONFIG_FLAG, flagValue, JSON_FLAG, parseCall, report, TEXT_FLAG } from "./command.ts";

export const help = `Usage: cygnet send TOPIC [PAYLOAD] [--expires-in 5m] [--id ID] [--site SITE] [--wait] [--config FILE] [--json]

Sends a command to the device that subscribes to TOPIC, which "commands.allow" must cover. It returns once the command
is synced, also if the gateway is not running. The command then waits for its device until it expires.

  --file FILE       takes the payload from a file, or with - from standard input
  --expires-in 5m   it is never sent after this long
  --id ID           sending the same id again does nothing, so a script can retry
  --site SITE       at a hub: passes it to that site's gateway
  --wait            waits for the outcome, and exits with 1 unless that is "delivered"

Example: cygnet send cmd/valve-3 '{"open": true}' --expires-in 2m --wait`;

const FLAGS = {
  ...CONFIG_FLAG,
  ...JSON_FLAG,
  file: TEXT_FLAG,
  "expires-in": { type: "string", default: "5m" },
  id: TEXT_FLAG,
  site: TEXT_FLAG,
  wait: { type: "boolean", default: false },
} as const;
const POLL_MS = 250;

export async function run(args: string[]): Promise<number> {
  const { values, positionals } = parseCall(args, FLAGS, ["TOPIC", "[PAYLOAD]"]);
  const [topic, text] = positionals;
  const { file, site, wait } = values;
  if ((text === undefined) === (file === undefined)) throw new UsageError("give the payload, or --file, but not both");
  const payload = file === undefined ? Buffer.from(text ?? "") : readFileSync(file === "-" ? 0 : file);
  const expiresIn = flagValue("expires-in", values["expires-in"], lifetime);
  const body = { id: values.id, site, topic, payloadBase64: payload.toString("base64"), expiresIn };
  const pathOf = (id: string) => `/v1/commands/${encodeURIComponent(id)}`;
  let status = await withGateway(values.config, async (ask) => {
    const { id } = await ask<{ id: string }>("POST", "/v1/commands", {}, body);
    return await ask<CommandStatus>("GET", pathOf(id));
  });
  while (wait && status.state === "queued") {
    await sleep(systemClock, POLL_MS);
    status = await runningGateway(values.config)<CommandStatus>("GET", pathOf(status.id));
  }
  const { id, state, reason } = status;
  report(values.json, status, [`command ${id} is ${state}${reason ? `: ${reason}` : ""}`]);
  return state === "queued" || state === "delivered" ? 0 : 1;
}
