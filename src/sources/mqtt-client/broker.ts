// How to reach an outside broker.
import { readFileSync } from "node:fs";
import { connect, isIP } from "node:net";
import { resolve } from "node:path";
import { unescape as percentDecode } from "node:querystring";
import { type Duplex, PassThrough } from "node:stream";
import { connect as connectSecurely } from "node:tls";
import { hostAndPort } from "../../protocols/listening/options.ts";
import type { MqttClientOptions } from "./options.ts";

function placeOf({ url, tls }: MqttClientOptions) {
  const { protocol, hostname, port } = new URL(url);
  const isSecure = protocol === "mqtts:" || tls !== undefined;
  return { isSecure, host: hostname.replace(/^\[|\]$/g, ""), port: Number(port || (isSecure ? 8883 : 1883)) };
}

export function brokerAddress(options: MqttClientOptions): string {
  const { isSecure, host, port } = placeOf(options);
  return `${isSecure ? "mqtts" : "mqtt"}://${hostAndPort(host, port)}`;
}

export function accountOf({ url, username, password }: MqttClientOptions) {
  const inUrl = new URL(url);
  return {
    username: username ?? (percentDecode(inUrl.username) || undefined),
    password: password ?? (percentDecode(inUrl.password) || undefined),
  };
}

/** Reads the TLS files anew each time. MQTT.js wants its stream at once, so every failure is an error of the stream. */
export function dial(options: MqttClientOptions, baseFolder: string): Duplex {
  const { isSecure, host, port } = placeOf(options);
  if (!isSecure) return connect({ host, port }).setNoDelay(true);
  try {
    const files = Object.entries(options.tls ?? {}).flatMap(([name, path]) =>
      path ? [[name, readFileSync(resolve(baseFolder, path), "utf8")]] : [],
    );
    const servername = isIP(host) ? undefined : host;
    const settings = { ...Object.fromEntries(files), host, port, servername, rejectUnauthorized: true };
    return connectSecurely(settings).setNoDelay(true);
  } catch (error) {
    return new PassThrough().destroy(error as Error);
  }
}
