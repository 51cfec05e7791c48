// A stand-in for a cloud's MQTT broker, with the habits that its maker documents.
import { createServer, type Socket } from "node:net";
import { createServer as createTlsServer } from "node:tls";
import { generate, parser } from "mqtt-packet";
import { freePort } from "../support/basics.ts";

/** AWS IoT Core's quotas. */
export const AWS_IOT = { perSecond: 100, statedPacketBytes: 149_504, payloadBytes: 131_072, ignoresQos2: true };

/** Use it with `using`. */
export async function startCloudBroker({
  perSecond = Infinity,
  statedPacketBytes,
  payloadBytes = Infinity,
  ignoresQos2,
  tls,
  admits = (_connect) => true,
}) {
  const sockets = new Set<Socket>();
  function serve(socket) {
    let protocolVersion = 4;
    let takenAtMs = [];
    const send = (packet) => socket.write(generate(packet, { protocolVersion }));
    const packets = parser().on("packet", (packet) => {
      const { cmd, messageId } = packet;
      if (cmd === "connect") {
        protocolVersion = packet.protocolVersion;
        broker.connects.push({ ...packet, alpn: socket.alpnProtocol });
        const code = admits(packet) ? 0 : 5;
        send({
          cmd: "connack",
          returnCode: code,
          reasonCode: code,
          properties: statedPacketBytes && { maximumPacketSize: statedPacketBytes },
        });
      }
      if (cmd === "pingreq") send({ cmd: "pingresp" });
      if (cmd === "subscribe" && !(ignoresQos2 && packet.subscriptions[0].qos === 2)) {
        broker.subscriptions.push(...packet.subscriptions);
        send({ cmd: "suback", messageId, granted: packet.subscriptions.map(({ qos }) => qos) });
      }
      if (cmd !== "publish" || socket.writableEnded) return;
      if (packet.payload.length > payloadBytes) return void socket.end();
      takenAtMs = takenAtMs.filter((atMs) => performance.now() - atMs < 1000);
      if (takenAtMs.length >= perSecond) return void broker.discarded++;
      takenAtMs.push(performance.now());
      broker.messages.push({ topic: packet.topic, body: JSON.parse(packet.payload) });
      send({ cmd: "puback", messageId });
    });
    sockets.add(socket.on("error", () => {}).on("data", (data) => packets.parse(data)));
  }
  const server = tls ? createTlsServer(tls, serve) : createServer(serve);
  const broker = {
    port: await freePort(),
    connects: [],
    subscriptions: [],
    messages: [],
    discarded: 0,
    [Symbol.dispose]() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
  await new Promise((resolve) => server.listen(broker.port, "127.0.0.1", resolve));
  return broker;
}
