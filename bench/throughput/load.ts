// `load.ts PORT COUNT [SECONDS] [VERSION]` sends COUNT standard readings, or the same COUNT over and over for SECONDS, and ends
// when all are acknowledged. The packets are encoded beforehand, so that it takes little CPU from what it measures.
// It prints a line as it starts to send, and then what `runLoad` reads.
import { generate } from "mqtt-packet";
import { logIn, PUBACK_BYTES, publishPacket } from "../harness/device.ts";
import { secondsSince, sum } from "../harness/usage.ts";
import { CLIENTS, IN_FLIGHT, standardReadings } from "../standard-reading.ts";

const [port, count, seconds, version] = process.argv.slice(2).map(Number);

/** For each client, its packets end to end, and where each of them starts. */
function encode() {
  const readingAt = standardReadings();
  const byClient: Buffer[][] = Array.from({ length: CLIENTS }, () => []);
  for (let index = 0; index < count; index++) {
    const packets = byClient[index % CLIENTS];
    packets.push(publishPacket(readingAt(index), packets.length, version));
  }
  return byClient.map((packets) => {
    const starts = [0];
    for (const { length } of packets) starts.push(starts.at(-1) + length);
    return { bytes: Buffer.concat(packets), starts };
  });
}

/** Gives the number that it sent. */
function send(socket, { bytes, starts }) {
  const packets = starts.length - 1;
  let total = seconds ? Number.POSITIVE_INFINITY : packets;
  let sent = 0;
  let receivedBytes = 0;
  if (seconds) setTimeout(() => (total = sent), seconds * 1000);
  return new Promise<number>((resolve, reject) => {
    function fillWindow() {
      const acknowledged = Math.floor(receivedBytes / PUBACK_BYTES);
      const next = Math.min(total, acknowledged + IN_FLIGHT);
      while (sent < next) {
        const from = sent % packets;
        const to = Math.min(packets, from + next - sent);
        socket.write(bytes.subarray(starts[from], starts[to]));
        sent += to - from;
      }
      if (acknowledged < total) return;
      socket.end(generate({ cmd: "disconnect" }));
      resolve(total);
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
const sockets = await Promise.all(work.map((_, client) => logIn(port, `load-${client}`, version)));
console.log("sending");
const startedAtMs = performance.now();
const sent = sum(await Promise.all(sockets.map((socket, client) => send(socket, work[client]))));
console.log(JSON.stringify({ sent, seconds: secondsSince(startedAtMs) }));
