// Requests as firmware writes them by hand, and senders that stall or crowd the listener.
import assert from "node:assert/strict";
import { connect } from "node:net";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { freePort, until } from "../support/basics.ts";
import { cygnet, TestGateway } from "../support/gateway.ts";
import { archived, archivedNumbers, configWith, gatewayWith, slow } from "./harness.ts";
import { upTo } from "./peer.ts";

function open(port: number, text = "") {
  const socket = connect(port, "127.0.0.1").on("error", () => {});
  const client = { socket, text: "", isClosed: false, statuses: () => client.text.match(/(?<=HTTP\/1.1 )\d+/g) ?? [] };
  socket.setEncoding("utf8").on("data", (part) => (client.text += part));
  socket.on("close", () => (client.isClosed = true)).write(Buffer.from(text, "latin1"));
  return client;
}

async function statusesOf(client, count = 1) {
  await until(`${count} replies`, () => client.statuses().length >= count);
  return client.statuses().join();
}

const post = (id: string, { headers = "Host: a\r\n", version = "1.1", body = '{"n":1}' } = {}) =>
  `POST /ingest/Dev/${id} HTTP/${version}\r\n${headers}Content-Length: ${body.length}\r\n\r\n${body}`;
const chunked = (id: string, chunks: string) =>
  `POST /ingest/Dev/${id} HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n${chunks}`;

const TAKEN = {
  crlf: `${post("crlf")}\r\n`,
  nul: `${post("nul")}\0`,
  old: `${post("old", { version: "1.0", headers: "" })}\n`,
  hostless: post("hostless", { headers: "" }),
  lf: post("lf").replaceAll("\r", ""),
  twice: post("twice", { headers: "content-length: 7\r\n" }),
  küche: post("k\xc3\xbcche"),
  "a b": post("a b"),
  dots: post("../Dev/dots"),
  proxied: post("proxied").replace("/ingest", "http://example.org/ingest"),
  upgrade: post("upgrade", { headers: "Connection: Upgrade\r\nUpgrade: h2c\r\n" }),
  many: post("many", {
    headers: upTo(80)
      .map((n) => `X-${n}: a\r\n`)
      .join(""),
  }),
  chunks: chunked("chunks", '3;a=b\r\n{"n\r\n4\r\n":1}\r\n0\r\nTrailer: 1\r\n\r\n'),
};

const REFUSED = [
  ['POST /ingest/Dev/x HTTP/1.0\r\n\r\n{"n":1}', 411, /Content-Length/],
  ["POST /ingest/Dev/x HTTP/1.1\r\n\r\n", 411, /Content-Length/],
  ['POST /ingest/Dev/x?k=1 HTTP/1.1\r\n\r\n{"n":1}', 411, /Content-Length/],
  [`${post("x", { body: "n=12" })}34`, 400, /longer than its Content-Length/],
  [`${post("x", { body: "n=12", version: "1.0" })}3`, 400, /longer than its Content-Length/],
  [post("x", { headers: "Content-Length: 5\r\n" }), 400, /Content-Length/],
  [post("x", { headers: "Transfer-Encoding: chunked\r\n" }), 400, /Transfer-Encoding/],
  [chunked("x", '7\r\n{"n":1}\r\nzz\r\n'), 400, /chunk size/],
  [post("x", { headers: `X: ${"a".repeat(20_000)}\r\n` }), 431, /overflow/],
  [post("x").replace("POST", "PUT"), 405, /use POST/],
  ["GET /wx&tempf=48.9 HTTP/1.1\r\nHost: localhost\r\n\r\n", 405, /use POST/],
  ["\x16\x03\x01\x02\x00\x01", 400, /not proper HTTP/],
];

test("hand-written requests are stored, or told why not, and each refusal is counted", slow, async () => {
  const port = await freePort();
  await using gateway = await gatewayWith({ type: "http", port });
  for (const [id, text] of Object.entries(TAKEN)) assert.equal(await statusesOf(open(port, text)), "200", id);
  for (const [text, status, cause] of REFUSED) {
    const client = open(port, text);
    assert.equal(await statusesOf(client), String(status), text);
    assert.match(client.text, cause);
  }
  const events = (await archived(gateway)).map(({ entityId, attrs }) => [entityId, attrs.n.value]);
  assert.deepEqual(
    events,
    Object.keys(TAKEN).map((id) => [id, 1]),
  );
  assert.equal((await gateway.status()).sources.it.refused, REFUSED.length);
  assert.match(gateway.log, /refused a message: the request has no Content-Length/);
});

test("a request may come in any pieces, behind others, after an invitation or from a closed side", slow, async () => {
  const port = await freePort();
  await using gateway = await gatewayWith({ type: "http", port });
  const numbered = (n: number, more = {}) => post("a", { body: `{"n":${n}}`, ...more });
  const client = open(port, `${numbered(1)}\r\n${numbered(2)}${numbered(3)}`);
  assert.equal(await statusesOf(client, 3), "200,200,200");

  client.socket.setNoDelay(true);
  for (const character of `${numbered(4).replaceAll("\r", "")}\r\n`) {
    await new Promise((written) => client.socket.write(character, () => setTimeout(written, 1)));
  }
  await statusesOf(client, 4);
  client.socket.write(numbered(5, { headers: "Expect: 100-continue\r\n" }).slice(0, -7));
  await statusesOf(client, 5);
  client.socket.write('{"n":5}');
  await statusesOf(client, 6);
  client.socket.end(numbered(6));
  assert.equal(await statusesOf(client, 7), "200,200,200,200,100,200,200");
  assert.deepEqual(await archivedNumbers(gateway), upTo(6));
});

test("uploads that hang near their end keep no other out, and go on when their senders do", slow, async () => {
  const port = await freePort();
  await using gateway = await gatewayWith({ type: "http", port });
  const padded = (n: number, bytes: number) => post("a", { body: `{"n":${n}}`.padEnd(bytes) });
  const hanging = upTo(8).map((n) => open(port, padded(n + 2, 8_000_000).slice(0, -10)));
  // The others fill their part of the memory budget before one may go beyond it.
  await until("one to be read", () => hanging.some(({ socket }) => socket.writableLength === 0));
  await sleep(200);
  assert.equal(await statusesOf(open(port, padded(1, 25_000))), "200");
  assert.equal(await statusesOf(open(port, padded(2, 1_000_000))), "200");
  for (const { socket } of hanging) socket.write(" ".repeat(10));
  for (const client of hanging) assert.equal(await statusesOf(client), "200");
  assert.deepEqual(
    (await archivedNumbers(gateway)).toSorted((a, b) => a - b),
    upTo(10),
  );
});

test("a body that misses its deadline gets 408, and is counted", slow, async () => {
  const port = await freePort();
  await using gateway = await gatewayWith({ type: "http", port, requestTimeout: "1s" });
  assert.equal(await statusesOf(open(port, post("a").slice(0, -1))), "408");
  assert.match((await gateway.status()).sources.it.lastRefusal.reason, /"requestTimeout"/);
});

test("connections past the limit on open files are turned away, and the gateway goes on working", slow, async () => {
  const [port, mqttPort] = [await freePort(), await freePort()];
  const config = configWith({ type: "http", port });
  config.sources.broker = { type: "mqtt-listener", port: mqttPort };
  const command = ["sh", "-c", 'ulimit -n 200 && exec "$@"', "sh", ...cygnet];
  await using gateway = await TestGateway.start(config, {}, { command });
  const early = open(port, post("a"));
  await statusesOf(early);
  const crowd = [];
  for (const _ of upTo(30)) {
    const wave = upTo(20).map((n) => open(n % 2 ? port : mqttPort));
    await until("a wave to connect", () => wave.every(({ socket }) => !socket.connecting));
    crowd.push(...wave);
  }
  await until("the extra ones to be closed", () => crowd.filter(({ isClosed }) => isClosed).length >= 480);
  // Another type's events go to a file that is not open yet.
  early.socket.write(post("a", { body: '{"n":2}' }).replace("Dev", "Other"));
  assert.equal(await statusesOf(early, 2), "200,200");
  assert.deepEqual((await archivedNumbers(gateway)).sort(), [1, 2]);
  assert.match(gateway.log, /limit on open files/);

  for (const { socket } of crowd) socket.destroy();
  await until("room again", async () => (await fetch(`http://127.0.0.1:${port}/`)).status === 405);
});
