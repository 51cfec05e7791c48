import { randomBytes } from "node:crypto";
import { dial, logIn, loginOf } from "../../protocols/mqtt/dial.ts";
import type { MqttClientOptions } from "./options.ts";

/** Connects under a client id of its own: the configured one would take over the running gateway's session. */
export async function checkBroker(options: MqttClientOptions, baseFolder: string): Promise<string[]> {
  const clientId = `cygnetcheck${randomBytes(6).toString("hex")}`;
  const client = await logIn(dial(options, baseFolder), { ...loginOf(options), clientId });
  await client.endAsync();
  return [];
}
