import { randomBytes } from "node:crypto";
import { MqttClient } from "mqtt";
import { accountOf, dial } from "./broker.ts";
import type { MqttClientOptions } from "./options.ts";

/** Connects under a client id of its own: the configured one would take over the running gateway's session. */
export async function checkBroker(options: MqttClientOptions, baseFolder: string): Promise<string[]> {
  const { promise, resolve, reject } = Promise.withResolvers<unknown>();
  const client = new MqttClient(() => dial(options, baseFolder).on("error", reject), {
    ...accountOf(options),
    clientId: `cygnetcheck${randomBytes(6).toString("hex")}`,
    protocolVersion: Number(options.protocolVersion) === 5 ? 5 : 4,
    reconnectPeriod: 0,
  });
  client.on("connect", resolve).on("error", reject);
  client.on("close", () => reject(new Error("the broker closed the connection")));
  await promise.finally(() => client.endAsync(!client.connected));
  return [];
}
