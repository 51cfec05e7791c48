import assert from "node:assert/strict";
import { test } from "node:test";
import { deflateRawSync, inflateRawSync } from "node:zlib";
import { standardReadings } from "../../bench/standard-reading.ts";
import { atOnce } from "../../src/base/turns.ts";
import { Refusal } from "../../src/event/message.ts";
import { instantFromMs } from "../../src/event/time.ts";
import { BatchEncoder, nextBatch } from "../../src/protocols/hub/encoder.ts";
import { Malformed } from "../../src/protocols/hub/packing.ts";
import { createDecoder } from "../../src/sources/edges/decoding.ts";
import { seededRandom } from "../support/basics.ts";

const STREAM = { name: "e1.s", epoch: "e1" };
const NUMBERS = [0, 1, -1, 0.1, 0.1 + 0.2, 21.5, -273.15, 1e-9, 1e-10, 5e-324, 2 ** 49 - 1, 1 - 2 ** 49, 2 ** 49];
const LARGE = [2 ** 53 - 1, 2 ** 53, 1e21, -1.5e300, Math.fround(21.3), 2n ** 64n, -(10n ** 30n)];
const TEXTS = ["", "ok", "1", "null", "a\nb", '"\\', "\ud800", "é😀\0", "__proto__", "x".repeat(41)];
const TIMES = ["0000-01-01T00:00:00.000Z", "9999-12-31T23:59:59.999Z", "2026-03-14T09:26:53.589123456Z"];

function eventMaker(seed: number) {
  const random = seededRandom(seed);
  const upTo = (limit: number) => Math.floor(random() * limit);
  const pick = (choices) => choices[upTo(choices.length)];
  const maybe = (key: string, make, chance = 0.15) => (random() < chance ? { [key]: make() } : {});
  const makers = [
    () => upTo(10 ** upTo(15)) / 10 ** upTo(11),
    () => (upTo(2000) - 1000) / 10,
    random,
    () => pick(NUMBERS),
    () => pick(LARGE),
    () => pick(TEXTS),
    () => `word${upTo(100)}`,
    () => pick([true, false, null]),
    () => [pick(LARGE), Object.fromEntries([[pick(TEXTS), pick(NUMBERS)]])],
  ];
  const value = () => pick(makers)();
  const layouts = Array.from({ length: 1 + upTo(4) }, () =>
    TEXTS.filter(() => random() < 0.4).map((name) => ({
      name,
      make: pick([...makers, value]),
      ...maybe("type", () => pick(TEXTS)),
    })),
  );
  let [sequence, arrivalMs] = [0, Date.UTC(2026, 0, 1)];
  return () => {
    sequence += pick([1, 1, 1, 1 + upTo(1e6)]);
    arrivalMs += pick([0, 1000, upTo(1e7) - 5e6]);
    const receivedAt = instantFromMs(arrivalMs);
    const isRelayed = random() < 0.1;
    return {
      sequence,
      eventId: isRelayed ? `other-${upTo(1000)}` : `e1-${sequence}`,
      gateway: isRelayed ? "far" : "box",
      service: pick(["default", "é"]),
      servicePath: pick(["/", "/a/b"]),
      entityType: pick(["Pump", "Room"]),
      entityId: pick([`d${upTo(30)}`, pick(TEXTS)]),
      receivedAt,
      time: pick([receivedAt, instantFromMs(arrivalMs - upTo(1e5)), pick(TIMES)]),
      attrs: pick(layouts).map(({ make, ...heading }) => ({
        ...heading,
        value: make(),
        ...maybe("time", () => pick(TIMES), 0.02),
        ...maybe("metadata", () => [{ name: "unit", value: value(), ...maybe("type", () => "Text") }], 0.02),
      })),
      ...maybe("urgent", () => true),
      ...maybe("overtook", () => true),
    };
  };
}

function asDecoded({ sequence: _, eventId, gateway, receivedAt, overtook, ...reading }) {
  const origin = { eventId, receivedAt, site: "plant", gateway: gateway === "box" ? "plant" : `plant/${gateway}` };
  return { ...reading, origin: overtook ? { ...origin, overtook } : origin };
}

test("any events come back exactly, over many batches and across new dictionaries", () => {
  for (let seed = 1; seed <= 120; seed++) {
    const [next, random] = [eventMaker(seed), seededRandom(seed)];
    const dictionaryBytes = [0, 20_000, 1e7][seed % 3];
    const [encoder, decoder] = [new BatchEncoder("box", dictionaryBytes), createDecoder("plant", dictionaryBytes)];
    for (let batch = 0; batch < 6; batch++) {
      const events = Array.from({ length: 1 + Math.floor(150 * random() ** 3) }, next);
      const stream = { name: `e1.${batch % 2}`, epoch: "e1" };
      const decoded = atOnce(decoder.decode(encoder.encode(stream, events)));
      assert.deepEqual(decoded.readings, events.map(asDecoded), `seed ${seed}, batch ${batch}`);
      assert.deepEqual([decoded.stream, decoded.positions], [stream.name, events.map(({ sequence }) => sequence)]);
    }
  }
});

test("a changed batch is refused with a cause, or gives sound readings of its own site", () => {
  const outcomes = { refused: 0, read: 0 };
  for (let seed = 1; seed <= 150; seed++) {
    const random = seededRandom(seed);
    const upTo = (limit: number) => Math.floor(random() * limit);
    const plain = inflateRawSync(
      new BatchEncoder("box", 1e7).encode(STREAM, Array.from({ length: 8 }, eventMaker(seed))),
    );
    for (let round = 0; round < 30; round++) {
      const changed = Buffer.from(plain.subarray(0, round % 10 ? undefined : upTo(plain.length)));
      for (let edits = 1 + upTo(2); edits > 0; edits--) changed[upTo(round % 2 ? 80 : plain.length)] = upTo(256);
      let batch;
      try {
        batch = atOnce(createDecoder("plant", 1e7).decode(round === 1 ? changed : deflateRawSync(changed)));
      } catch (error) {
        assert.ok(error instanceof Malformed || error instanceof Refusal, `seed ${seed}: ${error.stack}`);
        outcomes.refused++;
        continue;
      }
      outcomes.read++;
      assert.deepEqual(
        batch.positions,
        [...new Set<number>(batch.positions)].sort((a, b) => a - b),
      );
      for (const { origin, time, attrs, servicePath } of batch.readings) {
        assert.match(`${origin.gateway} ${servicePath}`, /^plant(\/.+)? \//s);
        for (const each of [time, origin.receivedAt]) assert.ok(Number.isFinite(Date.parse(each)), each);
        for (const { value } of attrs)
          assert.ok(value !== undefined && (typeof value !== "number" || Number.isFinite(value)));
      }
    }
  }
  assert.ok(outcomes.refused > 500 && outcomes.read > 200, JSON.stringify(outcomes));
});

test("a small batch that stands for too much is refused before it is built", () => {
  const event = eventMaker(1)();
  const many = (changes) => Array.from({ length: 2000 }, (_, at) => ({ ...event, sequence: at + 1, ...changes }));
  const wide = (count) => Array.from({ length: count }, (_, at) => ({ name: `a${at}`, value: 0 }));
  const deep = JSON.parse("[".repeat(100) + "]".repeat(100));
  for (const [events, cause] of [
    [many({ entityId: "x".repeat(20_000) }), /too large/],
    [many({ attrs: wide(200) }), /too large/],
    [[{ ...event, attrs: wide(10_001) }], /too many attributes/],
    [[{ ...event, attrs: [{ name: "a", value: deep }] }], /nesting/],
    [[{ ...event, attrs: [{ name: "a", value: "x".repeat(17e6) }] }], /too large/],
  ] as const) {
    const packed = new BatchEncoder("box", 1e7).encode(STREAM, events);
    assert.throws(
      () => atOnce(createDecoder("plant", 1e7).decode(packed)),
      (error: Error) => error instanceof Refusal && cause.test(error.message),
    );
  }
});

test("what a site puts in one batch is never too much for the hub", () => {
  const attrs = Array.from({ length: 5000 }, (_, at) => ({ name: at.toString(36), value: [] }));
  const events = Array.from({ length: 50 }, (_, at) => ({ ...eventMaker(1)(), sequence: at + 1, attrs }));
  const batch = nextBatch(events, 0).events;
  assert.ok(batch.length > 1);
  const packed = new BatchEncoder("box", 1e7).encode(STREAM, batch);
  assert.equal(atOnce(createDecoder("plant", 1e7).decode(packed)).readings.length, batch.length);
});

test("standard readings take under 7 bytes each", () => {
  const [encoder, readingAt] = [new BatchEncoder("box", 1e7), standardReadings()];
  let bytes = 0;
  for (let first = 0; first < 20_000; first += 400) {
    const events = Array.from({ length: 400 }, (_, at) => {
      const sequence = first + at + 1;
      const { entityId, entityType, body } = readingAt(sequence - 1);
      const time = instantFromMs(1.7e12 + 100 * sequence + (sequence ** 2 % 7));
      const attrs = Object.entries(body).map(([name, value]) => ({ name, value }));
      const names = { gateway: "box", service: "default", servicePath: "/", entityId, entityType };
      return { ...names, sequence, eventId: `e1-${sequence}`, time, receivedAt: time, attrs };
    });
    bytes += encoder.encode(STREAM, events).length;
  }
  assert.ok(bytes / 20_000 < 7, `${bytes / 20_000} bytes a reading`);
});
