// Seeded properties: what is encoded comes back, and any bytes give events or a refusal.
import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { encode } from "cbor2";
import { parseJson, stringifyJson, stringifyReversibly } from "../../src/event/json.ts";
import { createDecoder } from "../../src/formats/decoder.ts";
import { FORMATS } from "../../src/formats/options.ts";
import { seededRandom } from "../support/basics.ts";
import * as proto from "./sparkplug-writer.ts";
import { arrival, cases, decode, inputsOf, messageOf, refusal, streamed, valuesOf } from "./support.ts";

const SEED = Number(process.env.CYGNET_SEED ?? 1);
const ROUNDS = Number(process.env.CYGNET_ROUNDS ?? 60);
const LONG = { timeout: 600_000 };

const PIECES = [
  "a",
  "Z",
  "é",
  "😀",
  "\0",
  "\ud800",
  " ",
  "\n",
  "\t",
  "\\",
  "'",
  '"',
  ",",
  ";",
  "=",
  "|",
  "#",
  "&",
  "%",
  "/",
];
const WHOLE = ["__proto__", "constructor", "x'); DROP TABLE t;--", 'say "hi"', "x\0y", "x\udc00"];
const NOT_UTF8 = /\p{Cs}/u;

function generator(seed: number) {
  const random = seededRandom(seed);
  const below = (bound) => Math.floor(random() * bound);
  const pick = (items) => items[below(items.length)];
  const some = (most, make) => Array.from({ length: 1 + below(most) }, (_, index) => make(index));
  /** Starts and ends with a letter, so that no format trims it or takes it for another kind. */
  function text(forbidden) {
    const candidate = random() < 0.3 ? pick(WHOLE) : `x${some(6, () => pick(PIECES)).join("")}y`;
    return forbidden?.test(candidate) ? text(forbidden) : candidate;
  }
  function value({ forbidden, isFlat }, depth = 0) {
    const child = () => value({ forbidden }, depth + 1);
    const scalars = [
      () => text(forbidden),
      () => below(2) === 0,
      () => below(2e6) - 1e6,
      // Few digits, since a CBOR encoder writes a double that fits as a float, and that is read as its shortest decimal.
      () => Number(((random() - 0.5) * 10 ** (below(20) - 10)).toPrecision(6)),
      () => (2n ** 53n + BigInt(below(1e9))) * pick([1n, -1n, 512n]),
    ];
    const others = [
      () => null,
      () => some(3, child),
      () => Object.fromEntries(some(3, () => [text(forbidden), child()])),
    ];
    return pick(isFlat || depth > 2 ? scalars : [...scalars, ...others])();
  }
  function records(kind) {
    const names = [...new Set(some(5, () => text(kind.forbidden)))];
    return some(kind.isSingle ? 1 : 4, (index) => {
      const ms = 1_781_078_400_000 + index * 1000 + below(1000);
      return {
        ms,
        time: new Date(ms).toISOString(),
        values: Object.fromEntries(names.map((name) => [name, value(kind)])),
      };
    });
  }
  return { below, pick, records };
}

const json = stringifyReversibly;
const each = ({ values }, write) => Object.entries(values).map(([name, value]) => write(name, value));
const wrapped = (record, wrap) => Object.fromEntries(each(record, (name, value) => [name, wrap(value)]));
const bare = (value) => (typeof value === "string" ? value : json(value));
const flat = (records) => records.map(({ ms, values }) => ({ ts: ms, ...values }));
const cell = (text) => (/["\n,;\t]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text);
const table = (delimiter) => (records) =>
  [
    ["time", ...Object.keys(records[0].values)],
    ...records.map((one) => [one.time, ...each(one, (_, value) => bare(value))]),
  ]
    .map((cells) => cells.map(cell).join(delimiter))
    .join("\r\n");

const senml = (records, [bn, n, t, ...labels]) =>
  records.flatMap((record) =>
    each(record, (name, value) => {
      const label = labels[{ string: 1, boolean: 2 }[typeof value] ?? 0];
      return new Map([
        [bn, "dev:"],
        [n, name],
        [t, record.ms / 1000],
        [label, value],
      ]);
    }),
  );

function lineField(name, value) {
  const literal = typeof value === "string" ? `"${value.replace(/["\\]/g, "\\$&")}"` : json(value);
  return `${name.replace(/[ ,=]/g, "\\$&")}=${literal}${typeof value === "bigint" ? "i" : ""}`;
}

function sparkplugMetric(name, value, timestamp) {
  const kinds = { string: [12, proto.nested, 15], boolean: [11, proto.number, 14], bigint: [4, proto.number, 11] };
  const [datatype, write, field] = kinds[typeof value] ?? [10, proto.double, 13];
  return proto.metric({ name, datatype, timestamp }, write(field, value));
}

const entity = (record, wrap) => ({ id: "dev", type: "T", ...wrapped(record, wrap) });
const timeInstant = (record) => ({ TimeInstant: { value: record.time } });
const text = { isFlat: true, forbidden: NOT_UTF8 };

/** `forbidden` is what the format itself has no way to write. */
const ENCODINGS = {
  JSON: { write: (records) => json(flat(records)) },
  "gzipped JSON Lines": { write: (records) => gzipSync(flat(records).map(json).join("\n")) },
  CBOR: {
    format: "json",
    forbidden: NOT_UTF8,
    write: (records) => encode(flat(records).map((one) => new Map(Object.entries(one)))),
  },
  "NGSI v1": {
    write: (records) => {
      const attributes = (one) =>
        each(one, (name, value) => ({ name, value, metadatas: [{ name: "TimeInstant", value: one.time }] }));
      return json({
        contextResponses: records.map((one) => ({ contextElement: { id: "dev", attributes: attributes(one) } })),
      });
    },
  },
  "NGSI v2": {
    write: (records) =>
      json({
        subscriptionId: "s",
        data: records.map((one) => entity(one, (value) => ({ value, metadata: timeInstant(one) }))),
      }),
  },
  "NGSI-LD": {
    write: (records) =>
      json(records.map((one) => entity(one, (value) => ({ type: "Property", value, observedAt: one.time })))),
  },
  UltraLight: {
    forbidden: /[|#\n]|\p{Cs}/u,
    format: "ultralight",
    write: (records) =>
      records.map((one) => [one.time, ...each(one, (name, value) => `${name}|${bare(value)}`)].join("|")).join("#"),
  },
  "a form": {
    forbidden: NOT_UTF8,
    format: "form",
    isSingle: true,
    write: ([one]) =>
      String(new URLSearchParams([["time", one.time], ...each(one, (name, value) => [name, bare(value)])])),
  },
  SenML: {
    isFlat: true,
    write: (records) => json(senml(records, ["bn", "n", "t", "v", "vs", "vb"]).map(Object.fromEntries)),
  },
  "SenML in CBOR": { ...text, format: "senml", write: (records) => encode(senml(records, [-2, 0, 6, 2, 3, 4])) },
  "line protocol": {
    isFlat: true,
    forbidden: /\n|\p{Cs}/u,
    write: (records) => records.map((one) => `m ${each(one, lineField)} ${one.ms}000000`).join("\n"),
  },
  CSV: { ...text, format: "csv", write: table(",") },
  "CSV with tabs": { ...text, format: "csv", write: table("\t") },
  "The Things Stack": {
    isSingle: true,
    added: { fPort: 0, fCnt: 0 },
    write: ([{ time, values }]) =>
      json({ end_device_ids: {}, uplink_message: { received_at: time, decoded_payload: values } }),
  },
  ChirpStack: {
    isSingle: true,
    added: { fPort: 0, fCnt: 0 },
    write: ([{ time, values }]) =>
      json({ deviceInfo: { devEui: "1" }, devAddr: "1", txInfo: {}, time, object: values }),
  },
  "Sparkplug B": {
    ...text,
    topic: "spBv1.0/g/NDATA/n",
    write: (records) =>
      proto.payload(...records.flatMap((one) => each(one, (name, value) => sparkplugMetric(name, value, one.ms)))),
  },
};

for (const [name, kind] of Object.entries(ENCODINGS)) {
  test(`events written as ${name} come back`, LONG, async () => {
    for (let seed = SEED; seed < SEED + ROUNDS; seed++) {
      const { records: make, below } = generator(seed);
      const records = make(kind);
      const body = kind.write(records);
      const input = { match: "#", entityId: "dev", format: kind.format };
      const events = await decode(body, input, { topic: kind.topic });
      const wanted = records.map(({ time, values }) => [time, { ...values, ...kind.added }]);
      assert.deepEqual(
        events.map((event) => [event.time, valuesOf(event)]),
        wanted,
        `seed ${seed}`,
      );
      if (!kind.topic) assert.deepEqual(await streamed(body, input, 12 + below(50)), events, `seed ${seed}, streamed`);
    }
  });
}

test("a bare value comes back", LONG, async () => {
  for (let seed = SEED; seed < SEED + ROUNDS; seed++) {
    const [[name, value]] = Object.entries(generator(seed).records({ forbidden: /\/|\p{Cs}/u })[0].values);
    const [event] = await decode(bare(value), { match: "{entityId}/{attribute}" }, { topic: `dev/${name}` });
    assert.deepEqual(valuesOf(event), { [name]: value }, `seed ${seed}`);
  }
});

const SPLICES = [
  "null",
  "[]",
  "{}",
  '""',
  "-1",
  "1e999",
  "true",
  '{"toString":1}',
  '"__proto__"',
  "\n",
  '"',
  "9".repeat(30),
];

function damaged(bytes, { below, pick }) {
  const at = below(bytes.length + 1);
  const noise = Buffer.from(Array.from({ length: below(12) }, () => below(256)));
  const values = [...bytes.toString("latin1").matchAll(/(?<=:)(?:"[^"]*"|[\d.]+|\{[^{}]*\}|\[[^[\]]*\])/g)];
  const { index = at, 0: found = "" } = pick(values) ?? {};
  const parts = pick([
    [noise, noise.toReversed()],
    [bytes.subarray(0, at)],
    [bytes.subarray(0, at), noise, bytes.subarray(at + below(12))],
    [bytes.subarray(0, at), noise.subarray(0, 1), bytes.subarray(at + 1)],
    [bytes.subarray(0, index), Buffer.from(pick(SPLICES)), bytes.subarray(index + found.length)],
  ]);
  return Buffer.concat(parts);
}

function assertSound(readings) {
  for (const { service, servicePath, entityId, entityType, time, attrs } of readings) {
    for (const name of [service, servicePath, entityId, entityType]) assert.ok(typeof name === "string" && name !== "");
    assert.match(time ?? "2026-01-01T00:00:00.000Z", /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3,9}Z$/);
    assert.ok(attrs.length > 0 && new Set(attrs.map(({ name }) => name)).size === attrs.length);
    // Undefined, NaN or bytes would not survive this.
    const values = attrs.map(({ value }) => value);
    assert.equal(stringifyJson(parseJson(stringifyReversibly(values))), stringifyJson(values));
    assert.ok(values.every((value) => value !== undefined && !Number.isNaN(value) && !ArrayBuffer.isView(value)));
  }
}

test("damaged and random bytes give events or a refusal, in every format", LONG, async () => {
  const random = generator(SEED);
  const outcomes = { read: 0, refused: 0 };
  for (const sample of cases) {
    const message = messageOf(sample);
    for (const format of [sample.input.format, random.pick(FORMATS)]) {
      const decoder = await createDecoder(inputsOf({ ...sample.input, format }), message.kind, new Map());
      for (let round = 0; round < ROUNDS; round++) {
        const body = damaged(message.body, random);
        try {
          assertSound(decoder.decode({ ...message, body }, arrival).readings);
          outcomes.read++;
        } catch (error) {
          refusal(/./)(error);
          outcomes.refused++;
        }
      }
    }
  }
  assert.ok(outcomes.read > ROUNDS && outcomes.refused > ROUNDS, JSON.stringify(outcomes));
});

test("a damaged file that is read whole is read the same when streamed", LONG, async () => {
  const random = generator(SEED);
  for (const sample of cases.filter(({ file }) => file)) {
    const input = { ...sample.input, match: "*", entityId: "dev" };
    for (let round = 0; round < ROUNDS; round++) {
      const body = damaged(messageOf(sample).body, random);
      const refused = (error) => refusal(/./)(error) && [error.message];
      const whole = await decode(body, input, { file: "dev" }).catch(refused);
      const pieces = await streamed(body, input, 12 + random.below(50)).catch(refused);
      const subject = `${sample.id}: ${body.toString("base64")}`;
      if (typeof whole[0] === "string")
        assert.ok(
          pieces.some((one) => typeof one === "string"),
          subject,
        );
      else assert.deepEqual(pieces, whole, subject);
    }
  }
});
