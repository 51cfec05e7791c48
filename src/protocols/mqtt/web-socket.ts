// MQTT over WebSocket, which passes firewalls and proxies that let only the web through.
import type { Duplex } from "node:stream";
import { createWebSocketStream, WebSocket } from "ws-portable";
import type { Meter } from "../../base/meter.ts";
import { failOnProxyRefusal, proxyFor, tunnelAgent } from "../http/proxy.ts";
import { readCertificates } from "../tls.ts";
import type { BrokerOptions } from "./options.ts";

/** Gives the stream before it has connected, so a failure to do so is an error of the stream. */
export async function dialWebSocket(
  { url: given, tls }: BrokerOptions,
  baseFolder: string,
  meter: Meter | undefined,
): Promise<Duplex> {
  const url = Object.assign(new URL(given.replace(/^ws/i, "http")), { username: "", password: "" });
  if (tls) url.protocol = "https:";
  const certificates = await readCertificates(tls, baseFolder);
  const proxy = proxyFor(url, process.env);
  const agent = proxy && (await tunnelAgent(proxy, certificates.ca));
  const webSocket = new WebSocket(url, "mqtt", {
    ...certificates,
    ...(agent && { agent }),
    perMessageDeflate: false,
    finishRequest(request) {
      if (proxy) failOnProxyRefusal(request, proxy);
      request.once("socket", (socket) => meter?.watch(socket)).end();
    },
  });
  const stream = createWebSocketStream(webSocket);
  // MQTT.js writes a packet in pieces, and each piece would be a frame with a header of its own.
  stream._writev = (pieces, done) =>
    stream._write(Buffer.concat(pieces.map(({ chunk }) => Buffer.from(chunk))), "binary", done);
  return stream.on("end", () => stream.destroy());
}
