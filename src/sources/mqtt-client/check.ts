import { randomBytes } from "node:crypto";
import { connectAsync } from "mqtt";
import type { MqttClientOptions } from "./options.ts";

/** Connects under a client id of its own: the configured one would take over the running gateway's session. */
export async function checkBroker({ url, username, password, protocolVersion }: MqttClientOptions): Promise<string[]> {
  const address = new URL(url);
  // MQTT.js lets the URL's account win.
  if (username !== undefined) address.username = encodeURIComponent(username);
  if (password !== undefined) address.password = encodeURIComponent(password);
  const options = {
    clientId: `cygnetcheck${randomBytes(6).toString("hex")}`,
    protocolVersion: Number(protocolVersion) === 5 ? (5 as const) : (4 as const),
    reconnectPeriod: 0,
  };
  const client = await connectAsync(address.href, options, false);
  await client.endAsync();
  return [];
}
