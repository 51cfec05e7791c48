// `load.ts PORT COUNT` sends COUNT standard readings, and ends when all are acknowledged. The packets are encoded
// beforehand, so that it takes little CPU from what it measures. It prints a line as it starts to send.
import { once } from "node:events";
import { connect } from "node:net";
import { generate } from "mqtt-packet";
import { CLIENTS, IN_FLIGHT, standardReadings } from "../standard-reading.ts";

const PUBACK_BYTES = 4;
const [port, count] = process.argv.slice(2).map(Number);

/** For each client, its packets end to end, and where each of them starts. */
function encode() {
  const readingAt = standardReadings();
  const byClient: Buffer[][] = Array.from({ length: CLIENTS }, () => []);
  for (let index = 0; index < count; index++) {
    const { topic, body } = readingAt(index);
    const packets = byClient[index % CLIENTS];
    const messageId = (packets.length % 65_535) + 1;
    packets.push(generate({ cmd: "publish", topic, payload: JSON.stringify(body), qos: 1, messageId }));
  }
  return byClient.map((packets) => {
    const starts = [0];
    for (const { length } of packets) starts.push(starts.at(-1) + length);
    return { bytes: Buffer.concat(packets), starts };
  });
}

async function logIn(client: number) {
  const socket = connect(port, "127.0.0.1").setNoDelay(true);
  socket.write(generate({ cmd: "connect", clientId: `load-${client}`, clean: true, keepalive: 0 }));
  const [connack] = await once(socket, "data");
  if (connack[3] !== 0) throw new Error(`the broker refused the connection with code ${connack[3]}`);
  return socket;
}

function send(socket, { bytes, starts }) {
  const total = starts.length - 1;
  let sent = 0;
  let receivedBytes = 0;
  return new Promise((resolve, reject) => {
    function fillWindow() {
      const acknowledged = Math.floor(receivedBytes / PUBACK_BYTES);
      const next = Math.min(total, acknowledged + IN_FLIGHT);
      if (next > sent) socket.write(bytes.subarray(starts[sent], starts[next]));
      sent = next;
      if (acknowledged === total) resolve(socket.end(generate({ cmd: "disconnect" })));
    }
    socket.on("close", () => reject(new Error("the broker closed the connection")));
    socket.on("data", ({ length }) => {
      receivedBytes += length;
      fillWindow();
    });
    fillWindow();
  });
}

const work = encode();
const sockets = await Promise.all(work.map((_, client) => logIn(client)));
console.log("sending");
await Promise.all(sockets.map((socket, client) => send(socket, work[client])));
