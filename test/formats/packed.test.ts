// An array or object of very many values stays text, and nothing that reads it can tell.

import assert from "node:assert/strict";
import { test } from "node:test";
import { encode } from "cbor2";
import { exactChunks, parseExactText } from "../../src/event/exact-text.ts";
import { parseJson, stringifyJson, stringifyReversibly } from "../../src/event/json.ts";
import { inBlocks, jsonChunks } from "../../src/event/json-blocks.ts";
import { entriesOf, MOST_UNPACKED_VALUES, pack, packedPieces, packedText } from "../../src/event/packed.ts";
import { packed, runOfOne, withMember } from "../../src/event/packing.ts";
import { createDecoder } from "../../src/formats/decoder.ts";
import { freePort, seededRandom } from "../support/basics.ts";
import { TestGateway } from "../support/gateway.ts";
import { archivedAtLeast, archiveSink, SLOW } from "./live.ts";
import { arrival, decode, inputsOf, messageOf, refusal, values } from "./support.ts";

const NAMES = ["a", "", "toJSON", "__proto__", "length", "0", 'x":', "b\\", "line\nbreak", "é😀"];
const PLAIN = [null, true, 0, -1.5, 1e21, 2n ** 70n, "", '",]}\\', "\n", "x".repeat(300)];

function randomValue(random, depth) {
  const pick = (choices) => choices[Math.floor(random() * choices.length)];
  const kind = depth === 0 ? pick(["array", "object"]) : depth > 3 ? "plain" : pick(["array", "object", "plain"]);
  if (kind === "plain") return pick(PLAIN);
  const items = Array.from({ length: pick([0, 1, 3, 6]) }, () => randomValue(random, depth + 1));
  return kind === "array" ? items : Object.fromEntries(items.map((item) => [pick(NAMES), item]));
}

/** A copy made by looking at each member. */
function walked(value) {
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map(walked);
  return Object.fromEntries(Object.entries(value).map(([name, member]) => [name, walked(member)]));
}

test("a packed value reads and is written as the parsed one", () => {
  const random = seededRandom(13);
  for (let round = 0; round < 300; round++) {
    const value = randomValue(random, 0);
    const text = stringifyReversibly(value);
    const packed = () => pack(Array.isArray(value), text, parseJson);
    assert.deepEqual(walked(packed()), value, text);
    assert.deepEqual(parseJson(stringifyReversibly({ around: [packed()] })), { around: [value] }, text);
    assert.deepEqual(walked(Array.from(entriesOf(packed()))), Object.entries(value), text);
    for (const name of NAMES) {
      assert.equal(Object.hasOwn(packed(), name), Object.hasOwn(value, name), text);
      if (Object.hasOwn(value, name)) assert.deepEqual(walked(packed()[name]), value[name], text);
    }
  }
});

test("a value that is packed in runs reads, changes and is written as the parsed one", () => {
  const random = seededRandom(14);
  for (let round = 0; round < 300; round++) {
    const value = randomValue(random, 0);
    const isArray = Array.isArray(value);
    const runs = Object.entries(value).map(([name, member]) => {
      const isLong = typeof member === "object" && member !== null && random() < 0.5;
      const held = isLong ? pack(Array.isArray(member), stringifyReversibly(member), parseJson) : member;
      return runOfOne(isArray ? undefined : name, held);
    });
    const text = stringifyReversibly(value);
    assert.deepEqual(walked(packed(isArray, runs)), value, text);
    assert.equal([...jsonChunks([packed(isArray, runs)])].join(""), `[${text}]`);
    const pieces = Array.from(packedPieces(packed(isArray, runs)), walked);
    assert.deepEqual(pieces.flatMap(Object.values), Object.values(value), text);
    for (const name of isArray ? [] : NAMES) {
      for (const whole of [packed(false, runs), pack(false, text, parseJson)]) {
        for (const other of [undefined, 7]) {
          assert.deepEqual(parseJson(packedText(withMember(whole, name, other))), withMember(value, name, other), text);
        }
      }
    }
  }
});

test("the channel's text gives back long texts, long integers and packed values, in blocks of whole characters", () => {
  const long = ["😀".repeat(200_000), `x${"😀".repeat(200_000)}`, '\n5:[{"\0'.repeat(99), `\ud800${"y".repeat(300)}`];
  const plain = [...long, 10n ** 400n, -(10n ** 400n), 2n ** 70n, 1e21, { ["__proto__"]: long[2] }];
  const value = [...plain, pack(true, "[1,[2]]", parseJson)];
  const blocks = [...inBlocks(exactChunks(value))];
  assert.ok(blocks.length > 2);
  assert.deepEqual(walked(parseExactText(blocks.join(""))), [...plain, [1, [2]]]);
  assert.ok([...inBlocks(jsonChunks(value))].join("") === stringifyReversibly(value));
});

const many = Array.from({ length: 1.2 * MOST_UNPACKED_VALUES }, (_, n) => (n % 1000 ? n : { big: 2n ** 70n, s: "\n" }));
const list = stringifyJson(many);

const BODIES = {
  JSON: [`{"samples": ${list.replaceAll(",", ", ")}}`, { format: "json" }],
  CBOR: [encode({ samples: many }), { format: "json" }],
  NGSI: [`{"id":"d","type":"T","samples":{"value":${list}}}`, { format: "ngsi" }],
  "a string in JSON": [JSON.stringify({ p: `{"samples":${list}}` }), { fields: { readings: "p" } }],
  "a form": [`samples=${list}`, { format: "form" }],
  UltraLight: [`samples|${list}`, { format: "ultralight" }],
  "a bare value": [list, { format: "value", attribute: "samples" }],
};

async function attributesIn(body, input) {
  const decoder = await createDecoder(inputsOf({ match: "{entityId}", ...input }), "topic", new Map());
  return decoder.decode(messageOf({ body }), arrival).readings[0].attrs;
}

for (const [name, [body, input]] of Object.entries(BODIES)) {
  test(`very many values in ${name} are packed, and exact`, SLOW, async () => {
    const [{ value }] = await attributesIn(body, input);
    assert.ok(packedText(value) === list);
  });
}

test("many short lists in one event share the allowance", SLOW, async () => {
  const short = JSON.stringify(Array(200).fill({}));
  const attrs = await attributesIn(Array.from({ length: 1000 }, (_, n) => `a${n}=${short}`).join("&"), {
    format: "form",
  });
  assert.ok(attrs.every(({ value }) => stringifyJson(value) === short));
  assert.ok(attrs.filter(({ value }) => !packedText(value)).length * 200 <= MOST_UNPACKED_VALUES);
});

test("records are found in a packed list", SLOW, async () => {
  const rows = Array.from({ length: 60_000 }, (_, n) => ({ n }));
  const found = await values(JSON.stringify({ site: "s", a: { rows } }), { fields: { records: "a.rows" } });
  assert.deepEqual(
    found,
    rows.map(({ n }) => ({ site: "s", n })),
  );
});

test("a packed object gives a record for each member, and is too wide to be one record", SLOW, async () => {
  const devices = Object.fromEntries(Array.from({ length: 60_000 }, (_, n) => [`d${n}`, { n }]));
  const found = await values(JSON.stringify({ ...devices, site: "s" }), { fields: { records: "*" } });
  assert.deepEqual(
    found,
    Object.values(devices).map(({ n }) => ({ site: "s", n })),
  );
  await assert.rejects(decode(JSON.stringify(devices)), refusal(/too many attributes/));
});

test("a mistake in what would be packed refuses a document, and leaves a bare value text", SLOW, async () => {
  const wrong = `${list.slice(0, -1)},oops]`;
  await assert.rejects(decode(`{"samples":${wrong}}`, { format: "json" }), refusal(/invalid JSON/));
  const [{ value }] = await values(wrong, { format: "value" });
  assert.ok(value === wrong);
});

test("packed values pass through the channel, alone and in the slices of a large message", SLOW, async () => {
  const port = await freePort();
  const sources = { web: { type: "http", port, inputs: [{ match: "/{entityId}", format: "json" }] } };
  await using gateway = await TestGateway.start({ sources, sinks: { archive: archiveSink() } });
  const record = `{"samples":${list}}`;
  for (const body of [record, `[${Array(4).fill(record)}]`]) {
    assert.ok((await fetch(`http://127.0.0.1:${port}/d`, { method: "POST", body })).ok);
  }
  const events = await archivedAtLeast(gateway, 5);
  assert.deepEqual(
    events.map(({ attrs }) => stringifyJson(attrs.samples.value) === list),
    Array(5).fill(true),
  );
});
