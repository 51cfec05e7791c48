// `notifier.ts PORT CONNECTIONS SECONDS` posts standard readings as NGSI notifications, one at a time on each
// connection. It prints a line as it starts to send, and then what `runLoad` reads.
import { once } from "node:events";
import { connect } from "node:net";
import { DEVICES, standardReadings } from "../standard-reading.ts";
import { secondsSince } from "./usage.ts";

const [port, connections, seconds] = process.argv.slice(2).map(Number);
const EMPTY_OK = /^HTTP\/1\.1 200 .*\r\ncontent-length: 0\r\n/is;

function encode({ entityId, entityType, body }) {
  const entity = { id: entityId, type: entityType };
  for (const [name, value] of Object.entries(body)) {
    entity[name] = { type: typeof value === "number" ? "Number" : "Text", value, metadata: {} };
  }
  const json = JSON.stringify({ subscriptionId: "bench", data: [entity] });
  const head = `POST /notify HTTP/1.1\r\nHost: 127.0.0.1:${port}\r\nContent-Type: application/json`;
  return Buffer.from(`${head}\r\nContent-Length: ${json.length}\r\n\r\n${json}`);
}

const readingAt = standardReadings();
const requests = Array.from({ length: 20 * DEVICES }, (_, index) => encode(readingAt(index)));
let sent = 0;
let isOver = false;

function send(socket) {
  const post = () => socket.write(requests[sent++ % requests.length]);
  let reply = "";
  return new Promise((resolve, reject) => {
    socket.on("close", () => reject(new Error("the server closed the connection")));
    socket.on("data", (bytes: Buffer) => {
      reply += bytes.toString("latin1");
      if (!reply.includes("\r\n\r\n")) return;
      if (!EMPTY_OK.test(reply)) return reject(new Error(`the server answered ${reply}`));
      reply = "";
      if (isOver) resolve(socket.end());
      else post();
    });
    post();
  });
}

const sockets = Array.from({ length: connections }, () => connect(port, "127.0.0.1").setNoDelay(true));
await Promise.all(sockets.map((socket) => once(socket, "connect")));
console.log("sending");
const startedAtMs = performance.now();
setTimeout(() => (isOver = true), seconds * 1000);
await Promise.all(sockets.map(send));
console.log(JSON.stringify({ sent, seconds: secondsSince(startedAtMs) }));
