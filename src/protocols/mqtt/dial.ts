// How cygnet connects to a broker: the socket, the login and the MQTT.js client on top.
import { readFileSync } from "node:fs";
import { connect, isIP } from "node:net";
import { resolve } from "node:path";
import { unescape as percentDecode } from "node:querystring";
import { type Duplex, PassThrough } from "node:stream";
import { connect as connectSecurely } from "node:tls";
import { type IClientOptions, MqttClient, ReasonCodes } from "mqtt";
import { hostAndPort } from "../listening/options.ts";
import { type BrokerOptions, isVersion5 } from "./options.ts";

function placeOf({ url, tls }: BrokerOptions) {
  const { protocol, hostname, port } = new URL(url);
  const isSecure = protocol === "mqtts:" || tls !== undefined;
  return { isSecure, host: hostname.replace(/^\[|\]$/g, ""), port: Number(port || (isSecure ? 8883 : 1883)) };
}

export function brokerAddress(broker: BrokerOptions): string {
  const { isSecure, host, port } = placeOf(broker);
  return `${isSecure ? "mqtts" : "mqtt"}://${hostAndPort(host, port)}`;
}

export function loginOf(broker: BrokerOptions): IClientOptions {
  const inUrl = new URL(broker.url);
  return {
    username: broker.username ?? (percentDecode(inUrl.username) || undefined),
    password: broker.password ?? (percentDecode(inUrl.password) || undefined),
    protocolVersion: isVersion5(broker) ? 5 : 4,
  };
}

/** Reads the TLS files anew each time. MQTT.js wants its stream at once, so every failure is an error of the stream. */
export function dial(broker: BrokerOptions, baseFolder: string): Duplex {
  const { isSecure, host, port } = placeOf(broker);
  if (!isSecure) return connect({ host, port }).setNoDelay(true);
  try {
    const files = Object.entries(broker.tls ?? {}).flatMap(([name, path]) =>
      path ? [[name, readFileSync(resolve(baseFolder, path), "utf8")]] : [],
    );
    // AWS IoT Core and Azure need the server's name in the handshake.
    const servername = isIP(host) ? undefined : host;
    const settings = {
      ...Object.fromEntries(files),
      host,
      port,
      servername,
      rejectUnauthorized: true,
      ...(broker.alpn && { ALPNProtocols: [broker.alpn] }),
    };
    return connectSecurely(settings).setNoDelay(true);
  } catch (error) {
    return new PassThrough().destroy(error as Error);
  }
}

/** It connects once, unless `settings` has a `reconnectPeriod`. MQTT.js's write cache would hold 65,536 buffers. */
export function createClient(openStream: () => Duplex, settings: IClientOptions): MqttClient {
  return new MqttClient(openStream, { reconnectPeriod: 0, writeCache: false, ...settings });
}

/** Resolves once the broker has accepted the client, and closes the socket if it does not. */
export function logIn(socket: Duplex, settings: IClientOptions): Promise<MqttClient> {
  return new Promise<MqttClient>((accept, reject) => {
    socket.on("error", reject);
    const client = createClient(() => socket, settings).on("error", reject);
    client.on("connect", () => accept(client));
    client.on("close", () => reject(new Error("the broker closed the connection")));
  }).catch((error) => {
    socket.destroy();
    throw error;
  });
}

/** For the DISCONNECT of an MQTT 5 broker. */
export function disconnectionText({ reasonCode = 0 }: { reasonCode?: number }): string {
  return `the broker ended the connection: ${(ReasonCodes as Record<number, string>)[reasonCode] ?? reasonCode}`;
}
