// A large message is read in bounded slices, which together are what small messages of the same records give.
import assert from "node:assert/strict";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { encode } from "cbor2";
import { createDecoder } from "../../src/formats/decoder.ts";
import { seededRandom } from "../support/basics.ts";
import * as proto from "./sparkplug-writer.ts";
import { arrival, inputsOf, messageOf, refusal, streamed } from "./support.ts";

const LONG = { timeout: 120_000 };
const COUNT = 50_000;
const numbers = Array.from({ length: COUNT }, (_, n) => n);
const lines = (write) => numbers.map(write).join("\n");

async function slicesOf(body, input = {}, topic = "dev") {
  const decoder = await createDecoder(inputsOf({ match: "#", entityId: "dev", ...input }), "topic", new Map());
  return (await Array.fromAsync(decoder.slices(messageOf({ body, topic }), arrival))).map(({ readings }) => readings);
}

const BODIES = {
  "a JSON array": () => [JSON.stringify(numbers.map((n) => ({ n })))],
  "JSON records": () => [
    JSON.stringify({ a: { rows: numbers.map((n) => ({ n })) } }),
    { fields: { records: "a.rows" } },
  ],
  "JSON Lines": () => [lines((n) => `{"n":${n}}`)],
  CBOR: () => [encode(numbers.map((n) => ({ n }))), { format: "json" }],
  NGSI: () => [JSON.stringify({ subscriptionId: "s", data: numbers.map((n) => ({ id: "a", n: { value: n } })) })],
  SenML: () => [JSON.stringify(numbers.map((n) => ({ n: "n", v: n })))],
  UltraLight: () => [numbers.map((n) => `n|${n}`).join("|")],
  "line protocol": () => [lines((n) => `m n=${n}`)],
  "escaped CSV": () => [`n,s\n${lines((n) => `${n},"""a"",""b"""`)}`],
  "CSV whose last row shows the date order": () => [
    `time,n\n${lines((n) => `${n === COUNT - 1 ? 13 : 1}/02/2026,${n}`)}`,
  ],
  Sparkplug: () => [
    Buffer.concat(numbers.map((n) => proto.payload(proto.metric({ name: "n", datatype: 10 }, proto.double(13, n))))),
    {},
    "spBv1.0/g/NDATA/n",
  ],
};

for (const [name, make] of Object.entries(BODIES)) {
  test(`${name} comes in slices, with each reading once and in order`, LONG, async () => {
    const slices = await slicesOf(...make());
    assert.deepEqual(
      slices.flat().map(({ attrs }) => attrs[0].value),
      numbers,
    );
    assert.ok(
      slices.every(({ length }) => length <= 5000),
      `a slice has ${Math.max(...slices.map(({ length }) => length))}`,
    );
  });
}

test("millions of blank lines are gone through in steps, wherever they are", LONG, async () => {
  const blanks = "\n".repeat(2e6);
  const slices = await slicesOf(gzipSync(`${blanks}time,n\n1781078400,1${blanks}1781078401,2`));
  assert.deepEqual([slices.flat().length, slices.length > 20], [2, true]);
});

test("a long document is parsed as JSON.parse would, and refused where it would be", LONG, async () => {
  const random = seededRandom(1);
  const long = JSON.stringify(numbers.slice(0, 15_000).map((n) => (n % 7 ? n : `,]}"\\${n}`)));
  const text = `{"a":[1, ${long} ,{"__proto__":${long},"b":[ ]}],"c":"${"x".repeat(70_000)}","d":[${" ".repeat(70_000)}]}`;
  const joints = [...text.matchAll(/\] ?[,}]|[ :]\[|x"/g)]
    .map(({ index }) => index)
    .filter((at) => text[at - 1] !== ",");
  for (let round = 0; round < 60; round++) {
    const at = joints[Math.floor(random() * joints.length)] + Math.floor(random() * 3);
    const changed =
      round === 0 ? text : text.slice(0, at) + [",", "1", "", " ", "]"][round % 5] + text.slice(at + (round % 2));
    const wanted = await Promise.try(JSON.parse, changed).catch(() => undefined);
    const reading = slicesOf(changed).then((slices) => slices.flat()[0].attrs.map(({ name, value }) => [name, value]));
    if (wanted) assert.equal(JSON.stringify(await reading), JSON.stringify(Object.entries(wanted)));
    else await assert.rejects(reading, refusal(/invalid JSON/), `round ${round}`);
  }
});

test("the members on both sides of a long list count, whichever format the document is in", LONG, async () => {
  const list = JSON.stringify(numbers.slice(0, 9000).map((n) => ({ id: "a", type: "T", n: { value: n } })));
  const count = async (text: string) => (await slicesOf(text)).flat().length;
  assert.equal(await count(`{"data":${list},"subscriptionId":"s"}`), 9000);
  assert.equal(await count(`{"entities":${list},"actionType":"delete"}`), 0);
  assert.equal(await count(`{"subscriptionId":"s","data":${list},"data":[{"id":"b","n":{"value":1}}]}`), 1);
  assert.equal(await count(`{"subscriptionId":"s","other":${list},"data":[{"id":"b","n":{"value":1}}]}`), 1);
  const [plain] = (await slicesOf(`{"level":1,"data":${list}}`)).flat();
  assert.deepEqual(plain.attrs[1].value, JSON.parse(list));
  await assert.rejects(slicesOf(`{"subscriptionId":"s","data":${list.slice(0, -1)},x]}`), refusal(/invalid JSON/));
});

test("a file that is one long document is stored whole or not at all", LONG, async () => {
  for (const gap of ["", "\n"]) {
    const start = `[${gap}${numbers.map((n) => `{"n":${n}},`).join(gap)}`;
    assert.equal((await streamed(`${start}{"n":0}]`, {}, 2 ** 18)).length, COUNT + 1);
    await assert.rejects(streamed(`${start}7]`, {}, 2 ** 18), refusal(/neither an object/));
  }
});
