// MQTT over WebSocket. It shares the listener's port, and so its sessions and subscribers.
import type { IncomingMessage } from "node:http";
import type { Socket } from "node:net";
import type { Duplex } from "node:stream";
import { createWebSocketStream, type WebSocket, WebSocketServer } from "ws-portable";
import type { Log } from "../../base/log.ts";
import { comesFromForeignPage } from "../../protocols/listening/access.ts";
import { PartialPacket } from "../../protocols/mqtt/partial.ts";
import type { MqttListenerOptions } from "./options.ts";

const MOST_HEAD_BYTES = 16_384;
/** A frame may hold several packets. */
const LEAST_FRAME_LIMIT_BYTES = 2 ** 20;
const PROTOCOLS = ["mqtt", "mqttv3.1"];

/** All of a request that `ws` reads. */
function parseHead(head: string): Pick<IncomingMessage, "method" | "url" | "headers"> {
  const [requestLine = "", ...lines] = head.split("\r\n");
  const [method, url] = requestLine.split(" ");
  const fields = lines.map((line) => /^([^:]*):?(.*)$/s.exec(line) ?? []);
  const headers = Object.fromEntries(fields.map(([, name = "", value = ""]) => [name.toLowerCase(), value.trim()]));
  return { method, url, headers };
}

function isAllowedPage(options: MqttListenerOptions, { host, origin }: IncomingMessage["headers"]): boolean {
  // Browsers always name the page. Other clients name none, or the listener itself.
  if (origin === undefined || options.allowedOrigins.includes(origin)) return true;
  const scheme = origin.startsWith("https:") ? "https" : "http";
  return !comesFromForeignPage(options, URL.parse(`${scheme}://${host}`), origin);
}

/** `ws` gathers a whole frame before it passes any of it on, so those bytes draw on the memory budget here. */
function budgetFrames(socket: Socket, webSocket: WebSocket, stream: Duplex, maxPacketBytes: number): void {
  let heldBytes = 0;
  const partial = new PartialPacket({
    resume: () => webSocket.resume(),
    giveUp: (problem) => stream.destroy(new Error(problem)),
  });
  // After `ws` has seen the chunk. One that ends a frame is not counted, though it may begin the next.
  let hasEndedFrame = false;
  for (const event of ["message", "ping", "pong"]) webSocket.on(event, () => (hasEndedFrame = true));
  socket.on("data", ({ length }: Buffer) => {
    heldBytes = hasEndedFrame ? 0 : heldBytes + length;
    hasEndedFrame = false;
    if (!partial.holds(heldBytes, maxPacketBytes)) webSocket.pause();
  });
  socket.once("close", () => partial.release());
}

/** Takes over a connection that began with `first`, and gives the MQTT stream inside it once it is upgraded. */
export function upgrade(
  socket: Socket,
  first: Buffer,
  { options, log }: { options: MqttListenerOptions; log: Log },
  onStream: (stream: Duplex) => void,
): void {
  let received = Buffer.alloc(0);
  function collect(chunk: Buffer): void {
    received = Buffer.concat([received, chunk]);
    const end = received.indexOf("\r\n\r\n");
    if (end < 0 && received.length > MOST_HEAD_BYTES) socket.destroy();
    if (end < 0) return;
    socket.off("data", collect);
    const request = parseHead(received.toString("latin1", 0, end));
    if (!isAllowedPage(options, request.headers)) {
      const page = request.headers.origin?.slice(0, 200);
      log.warnRarely(
        "origin",
        `refused a WebSocket from the web page "${page}": add it to "allowedOrigins" to let it in`,
      );
      socket.end("HTTP/1.1 403 Forbidden\r\nconnection: close\r\ncontent-length: 0\r\n\r\n");
      return;
    }
    const server = new WebSocketServer({
      noServer: true,
      clientTracking: false,
      maxPayload: options.maxPacketBytes + LEAST_FRAME_LIMIT_BYTES,
      handleProtocols: (offered) => PROTOCOLS.find((protocol) => offered.has(protocol)) ?? false,
    });
    server.handleUpgrade(request as IncomingMessage, socket, received.subarray(end + 4), (webSocket) => {
      const stream = createWebSocketStream(webSocket, { allowHalfOpen: false });
      webSocket.on(
        "message",
        (_data, isBinary) => isBinary || stream.destroy(new Error("a frame is text, not binary")),
      );
      // Each ping is answered, whether or not the peer reads the answers.
      webSocket.on("ping", () => webSocket.bufferedAmount > options.maxQueuedBytes && webSocket.terminate());
      budgetFrames(socket, webSocket, stream, options.maxPacketBytes);
      onStream(stream);
    });
  }
  socket.on("data", collect);
  collect(first);
}
