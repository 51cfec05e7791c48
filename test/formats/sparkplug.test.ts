import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { test } from "node:test";
import { deflateSync } from "node:zlib";
import mqtt from "mqtt";
import { createDecoder } from "../../src/formats/decoder.ts";
import { freePort, until } from "../support/basics.ts";
import { TestGateway } from "../support/gateway.ts";
import { archivedAtLeast, archiveSink, SLOW } from "./live.ts";
import { metric, nested, number, payload } from "./sparkplug-writer.ts";
import { arrival, inputsOf, refusal, shown, values, valuesOf } from "./support.ts";

const birth = (name) => payload(metric({ name, alias: 1, datatype: 1 }, number(10, 0)));
const data = payload(metric({ alias: 1 }, number(10, 255)));

async function node(state = new Map()) {
  const decoder = await createDecoder(inputsOf({ match: "#" }), "topic", state);
  return (topic, body, when = {}) => {
    const decoded = decoder.decode({ kind: "topic", address: `spBv1.0/g/${topic}`, body }, { ...arrival, ...when });
    for (const { key, value } of decoded.state ?? []) value === null ? state.delete(key) : state.set(key, value);
    return decoded.readings.map(shown).map(valuesOf);
  };
}

function repliesTo(send) {
  try {
    send();
  } catch (error) {
    return refusal(/birth/)(error) && error.replies;
  }
  assert.fail("the message was read");
}

test("an alias belongs to one birth, and a node's birth ends those of its devices", async () => {
  const state = new Map();
  const send = await node(state);
  send("DBIRTH/n/a", birth("level"));
  send("DBIRTH/n/b", birth("flow"));
  assert.deepEqual([send("DDATA/n/a", data), send("DDATA/n/b", data)], [[{ level: -1 }], [{ flow: -1 }]]);
  send("DBIRTH/n/a", birth("depth"));
  assert.deepEqual((await node(state))("DDATA/n/a", data), [{ depth: -1 }]);
  send("NBIRTH/n", birth("volts"));
  assert.throws(() => send("DDATA/n/b", data), refusal(/alias 1/));
  assert.equal(state.size, 1);
});

test("a birth that can't be read still ends the aliases before it", async () => {
  const send = await node();
  send("NBIRTH/n", birth("old"));
  assert.throws(() => send("NBIRTH/n", birth("new").subarray(0, -3)), refusal(/invalid Sparkplug/));
  assert.throws(() => send("NDATA/n", data), refusal(/alias 1/));
});

test("a node is asked for a rebirth at most every five seconds", async () => {
  const send = await node();
  const after = (ms) => repliesTo(() => send("DDATA/n/d", data, { receivedAtMs: arrival.receivedAtMs + ms }));
  assert.deepEqual(
    [0, 4999, 5000].map(after).map(({ length }) => length),
    [1, 0, 1],
  );
});

test("a replay neither uses nor changes the births", async () => {
  const send = await node();
  send("NBIRTH/n", birth("now"));
  assert.deepEqual(send("NBIRTH/n", birth("old"), { isReplay: true }), [{ old: 0 }]);
  assert.deepEqual(
    repliesTo(() => send("NDATA/n", data, { isReplay: true })),
    [],
  );
  assert.deepEqual(send("NDATA/n", data), [{ now: -1 }]);
});

test("arrays, compressed payloads and host states are read", async () => {
  const array = (name, datatype, hex) => metric({ name, datatype }, nested(16, Buffer.from(hex, "hex")));
  const body = payload(
    array("int16", 23, "d08a3075"),
    array("uint64", 29, "ffffffffffffffff"),
    array("float", 30, "9a99ad41"),
    array("bits", 32, "0a00000034c0"),
    array("texts", 33, "4142430000"),
    array("bytes", 17, "01ff"),
  );
  const bits = [..."0011010011"].map((bit) => bit === "1");
  const wanted = {
    int16: [-30_000, 30_000],
    uint64: [2n ** 64n - 1n],
    float: [21.7],
    bits,
    texts: ["ABC", ""],
    bytes: "Af8=",
  };
  const read = (bytes, topic = "spBv1.0/g/NDATA/n") => values(bytes, { match: "#" }, { topic });
  assert.deepEqual(await read(body), [wanted]);
  assert.deepEqual(await read(payload(nested(4, "SPBV1.0_COMPRESSED"), nested(5, deflateSync(body)))), [wanted]);
  assert.deepEqual(await read('{"online":true}', "spBv1.0/STATE/scada"), []);
  await assert.rejects(read(body, "spBv1.0/g/DDATA/n"), refusal(/not a Sparkplug topic/));
});

test(
  "the gateway asks for a rebirth, never decodes the dead letter, and keeps births across a kill",
  SLOW,
  async () => {
    const port = await freePort();
    const devices = { type: "mqtt-listener", port, inputs: [{ match: "spBv1.0/#" }] };
    await using gateway = await TestGateway.start({ sources: { devices }, sinks: { archive: archiveSink() } });
    const connect = () => mqtt.connectAsync(`mqtt://127.0.0.1:${port}`, { reconnectPeriod: 0 });
    const before = await connect();
    const commands = [];
    await before.on("message", (_topic, body) => commands.push(body)).subscribeAsync("spBv1.0/g/NCMD/n");
    await before.publishAsync("spBv1.0/g/NDATA/n", data, { qos: 1 });
    await until("the request for a rebirth", () => commands.length > 0);
    assert.ok(commands[0].includes(nested(1, "Node Control/Rebirth")) && commands[0].includes(number(14, 1)));
    await before.publishAsync("spBv1.0/g/NBIRTH/n", birth("level"), { qos: 1 });
    await before.endAsync();
    await gateway.drained("archive");
    await gateway.stop("SIGKILL");

    await gateway.start();
    assert.match((await gateway.command("dead-letters", "replay")).stdout, /replayed 0, and kept 1/);
    const after = await connect();
    await after.publishAsync("spBv1.0/g/NDATA/n", data, { qos: 1 });
    await after.endAsync();
    assert.deepEqual((await archivedAtLeast(gateway, 2)).map(valuesOf), [{ level: 0 }, { level: -1 }]);
  },
);
