// A bare MQTT client, which costs far less than a library's.
import { once } from "node:events";
import { connect } from "node:net";
import { generate } from "mqtt-packet";
import { standardReadings } from "../standard-reading.ts";

export const PUBACK_BYTES = 4;

export async function logIn(port: number, clientId: string, protocolVersion = 4) {
  const socket = connect(port, "127.0.0.1").setNoDelay(true);
  socket.write(generate({ cmd: "connect", clientId, clean: true, keepalive: 0, protocolVersion }));
  const [connack] = await once(socket, "data", { signal: AbortSignal.timeout(30_000) });
  if (connack[3] !== 0) throw new Error(`the broker refused the connection with code ${connack[3]}`);
  return socket;
}

/** `sentBefore` is the number of packets that the same client has sent. */
export function publishPacket({ topic, body }, sentBefore: number, protocolVersion = 4) {
  const messageId = (sentBefore % 65_535) + 1;
  return generate({ cmd: "publish", topic, payload: JSON.stringify(body), qos: 1, messageId }, { protocolVersion });
}

/** One client that sends standard readings. Use it with `using`. */
export async function connectDevice(port: number) {
  const socket = await logIn(port, "device");
  const readingAt = standardReadings();
  const waiting: PromiseWithResolvers<void>[] = [];
  let sent = 0;
  let unreadBytes = 0;
  socket.on("data", ({ length }) => {
    for (unreadBytes += length; unreadBytes >= PUBACK_BYTES; unreadBytes -= PUBACK_BYTES) waiting.shift().resolve();
  });
  socket.on("close", () => waiting[0]?.reject(new Error("the broker closed the connection")));
  return {
    /** Gives the milliseconds until the acknowledgement. */
    async publish() {
      const packet = publishPacket(readingAt(sent), sent++);
      const acknowledged = Promise.withResolvers<void>();
      waiting.push(acknowledged);
      const startedAtMs = performance.now();
      socket.write(packet);
      await acknowledged.promise;
      return performance.now() - startedAtMs;
    },
    /** At QoS 0. */
    send() {
      const { topic, body } = readingAt(sent++);
      socket.write(generate({ cmd: "publish", topic, payload: JSON.stringify(body), qos: 0 }));
    },
    [Symbol.dispose]: () => void socket.destroy(),
  };
}
