import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import mqtt from "mqtt";
import * as v from "valibot";
import { createDecoder } from "../../src/formats/decoder.ts";
import { inputOptions } from "../../src/formats/options.ts";
import { stored, toFiles, valuesOf } from "../polling/support.ts";
import { freePort, scratchFolder, until } from "../support/basics.ts";

import { TestGateway } from "../support/gateway.ts";

const folder = scratchFolder();
after(folder.remove);
let files = 0;

/** Gives a function from a body to the values of its event. */
async function codec(source: string) {
  const path = join(folder.path, `codec${files++}.js`);
  writeFileSync(path, source);
  const inputs = ["up/{entityId}", "up/{entityId}/{fPort}"].map((match) =>
    v.parse(inputOptions, { match, codec: path }),
  );
  const decoder = await createDecoder(inputs, "topic", new Map());
  return (body: object, address = "up/d1") => {
    const bytes = Buffer.from(Array.isArray(body) ? body : JSON.stringify(body));
    const [{ attrs }] = decoder.decode({ kind: "topic", address, body: bytes }, { receivedAtMs: 5000 }).readings;
    return Object.fromEntries(attrs.map(({ name, value }) => [name, value]));
  };
}

const ttn = (uplink: object) => ({ end_device_ids: { device_id: "soil-3" }, uplink_message: uplink });

test("each way of declaring a decoder gets the body untouched, and the port", async () => {
  for (const source of [
    "function decodeUplink(input) { return { data: { got: input.bytes, port: input.fPort }, errors: [], warnings: ['w'] }; }",
    '"use strict"; const decodeUplink = ({ bytes, fPort }) => ({ data: { got: bytes, port: fPort } }); // the end',
    "exports.decodeUplink = function (input) { console.log(1); return { data: { got: input.bytes, port: input.fPort } }; };",
    "function Decoder(bytes, port) { return { got: bytes, port: port }; }",
    "function Decode(fPort, bytes, variables) { return { got: bytes, port: fPort + (variables.none || 0) }; }",
  ]) {
    const decode = await codec(source);
    // The first looks like gzip, and the second like JSON.
    assert.deepEqual(decode([0x1f, 0x8b, 8, 255]), { got: [0x1f, 0x8b, 8, 255], port: 1 });
    assert.deepEqual(decode([0x7b, 0x7d], "up/d1/85"), { got: [0x7b, 0x7d], port: 85 });
  }
});

test("an uplink's frame is decoded in place of what its server made of it", async () => {
  const decode = await codec(
    "function decodeUplink(i) { return { data: { sum: i.bytes[0] + i.bytes[1], at: i.recvTime.getTime() } }; }",
  );
  const time = "2026-07-01T10:00:00.123456789Z";
  const values = { sum: 256, at: Date.UTC(2026, 6, 1, 10, 0, 0, 123), fPort: 2, fCnt: 41 };
  assert.deepEqual(
    decode(ttn({ received_at: time, f_port: 2, f_cnt: 41, frm_payload: "Af8=", decoded_payload: { old: 1 } })),
    values,
  );
  assert.deepEqual(
    decode({ time, deviceInfo: { devEui: "01" }, devAddr: "a", txInfo: {}, fPort: 2, fCnt: 41, data: "Af8=" }),
    values,
  );
  assert.deepEqual(decode(ttn({ f_cnt: 42 })), { fPort: 0, fCnt: 42 });
});

test("one frame's values can't turn up in the next, and nothing of the machine can be reached", async () => {
  const decode = await codec(`var kept = {};
    function Decoder(bytes) {
      if (bytes[0]) kept.secret = loose = bytes[0];
      kept.seen = [typeof loose, typeof require, typeof process, typeof fetch, typeof std, typeof os].join();
      return kept;
    }`);
  assert.equal(decode([7]).secret, 7);
  assert.deepEqual(decode([0]), { seen: Array(6).fill("undefined").join() });
});

test("a frame on which a codec fails is refused with the cause, and the next is decoded", async () => {
  for (const [fault, cause] of [
    ["\n\nnull.x", /the codec codec\d+\.js:3 failed: TypeError/],
    ["return { data: { a: 1 }, errors: ['bad length'] }", /failed: bad length$/],
    ["return", /no "data"/],
    ["for (;;) try { for (;;); } catch (error) {}", /ran too long/],
    ["/(a+)+$/.test('a'.repeat(60) + '!')", /ran too long/],
    ["(function again() { again(); })()", /stack overflow/],
    ["for (Object.prototype.all = []; ; ) all.push(new Uint8Array(1e6))", /out of memory/],
  ]) {
    const decode = await codec(
      `function decodeUplink(i) { if (i.bytes[0]) { ${fault} } return { data: { n: new Uint8Array(2e6).length } }; }`,
    );
    assert.throws(() => decode([1]), cause);
    assert.deepEqual(decode([0]), { n: 2e6 });
  }
  await assert.rejects(codec("\nfunction ("), /codec\d+\.js:2: cannot use the codec: SyntaxError/);
  await assert.rejects(codec("var a = 1;"), /defines none of decodeUplink/);
});

test("a codec gets no more than 32 MB", async () => {
  const decode = await codec(`function decodeUplink() {
    var held = [];
    try { while (held.length < 80) held.push(new Uint8Array(1e6)); } catch (error) {}
    var megabytes = held.length;
    held = null;
    return { data: { megabytes: megabytes } };
  }`);
  const { megabytes } = decode([0]);
  assert.ok(megabytes > 10 && megabytes < 34, `${megabytes} MB`);
});

test("a loop around a slow built-in function is stopped when its time is up", async () => {
  const decode = await codec(`function decodeUplink(input) {
    if (!input.bytes[0]) return { data: { turns: Math.turns } };
    var numbers = new Float64Array(1e6);
    for (Math.turns = 0; ; Math.turns++) for (var until = Date.now() + 5; Date.now() < until; ) numbers.sort();
  }`);
  assert.throws(() => decode([1]), /ran too long/);
  const { turns } = decode([0]);
  assert.ok(turns <= 250, `${turns} turns of at least 5 ms each`);
});

test("a mended codec is taken up by itself, and its dead letters can be replayed", async () => {
  const [port, webPort] = [await freePort(), await freePort()];
  const sources = {
    web: { type: "http", port: webPort, inputs: [{ match: "/{entityId}", codec: "soil.js" }] },
    lora: { type: "mqtt-listener", port, inputs: [{ match: "up/{entityId}", codec: "soil.js" }] },
  };
  const examples = [
    {
      topic: "up/d1",
      body: ttn({ f_port: 2, frm_payload: "Hw==" }),
      expect: [{ attrs: { moisture: 31, fPort: 2, fCnt: 0 } }],
    },
  ];
  await using gateway = await TestGateway.start(
    { sources, sinks: toFiles, rules: "rules.json" },
    {
      "soil.js": "function Decoder(bytes) { throw 'not yet'; }",
      "rules.json": JSON.stringify({ rules: [], examples }),
    },
  );
  const edit = (source: string) => writeFileSync(join(gateway.folder.path, "soil.js"), source);
  const client = await mqtt.connectAsync(`mqtt://127.0.0.1:${port}`, { reconnectPeriod: 0 });
  await client.publishAsync("up/d1", Buffer.from([200]), { qos: 1 });
  await client.endAsync();
  const posted = await fetch(`http://127.0.0.1:${webPort}/d2`, { method: "POST", body: Buffer.from([100]) });
  assert.deepEqual(await posted.json(), { accepted: 0 });
  assert.match((await gateway.command("dead-letters", "list")).stdout, /the codec soil\.js failed: not yet/);

  edit("function Decoder(");
  await until("the refusal", async () =>
    /soil\.js:\d+: cannot use the codec/.test((await gateway.status()).reload.error),
  );
  assert.equal((await gateway.command("check")).code, 2);
  edit("function Decoder(bytes) { return { moisture: bytes[0] }; }");
  await until("the new codec", async () => (await gateway.status()).reload.ok);
  assert.equal((await gateway.command("dead-letters", "replay")).code, 0);
  await gateway.drained("out");
  assert.deepEqual(stored(gateway).map(valuesOf), [{ moisture: 200 }, { moisture: 100 }]);
  assert.equal((await gateway.command("test")).code, 0);
});
