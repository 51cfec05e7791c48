import assert from "node:assert/strict";
import { test } from "node:test";
import { parseJson, publicEvent, stringifyJson, stringifyReversibly } from "../../src/event/json.ts";
import { decodeSegment, encodeSegment } from "../../src/event/segment-text.ts";
import { packSequences, unpackSequences } from "../../src/event/sequences.ts";
import { seededRandom } from "../support/basics.ts";

const TEXTS = ["", "a", "b", "__proto__", "lot\u00007", "\ud800", "O'Hara 😀", "12345678901234567890"];
const VALUES = [
  null,
  true,
  21.5,
  -3,
  1e20,
  1.5e300,
  9007199254740993n,
  -(10n ** 40n),
  [1, [2n ** 64n]],
  parseJson('{"__proto__":1}'),
  ...TEXTS,
];

test("any run of events comes back from a segment as it went in", () => {
  for (let seed = 1; seed <= 300; seed++) {
    const random = seededRandom(seed);
    const pick = (choices) => choices[Math.floor(random() * choices.length)];
    const maybe = (value) => (random() < 0.2 ? value : undefined);
    const values = seed % 2 ? VALUES : [1e20, 21.5, ...TEXTS];
    const identity = () => ({
      service: pick(["a", "b"]),
      servicePath: pick(["/", "/x"]),
      entityId: pick(TEXTS),
      entityType: pick(TEXTS),
    });
    const attribute = (name) => ({
      name,
      value: pick(values),
      type: maybe(pick(TEXTS)),
      time: maybe("2026-03-14T09:26:53.123456789Z"),
      metadata: maybe([{ name: pick(TEXTS), value: pick(values) }]),
      original: maybe({ name: pick(TEXTS), type: maybe("Number") }),
      wantedName: maybe(pick(TEXTS)),
    });
    const entries = Array.from({ length: 1 + (seed % 20) }, () => ({
      reading: {
        ...identity(),
        time: maybe("1999-12-31T23:59:59.000001Z"),
        original: maybe(identity()),
        attrs: TEXTS.filter(() => random() < 0.3).map(attribute),
      },
      gateway: pick(["one", "two"]),
      receivedAt: pick(["2026-01-01T00:00:00.000Z", "2020-06-01T12:00:00.999Z"]),
      eventId: maybe("earlier-7"),
    }));
    const sequences = entries.map((_, index) => 10 + 3 * index);
    const wanted = entries.map(({ reading, gateway, receivedAt, eventId }, index) => {
      const sequence = sequences[index];
      return {
        ...reading,
        gateway,
        receivedAt,
        sequence,
        time: reading.time ?? receivedAt,
        eventId: eventId ?? `e-${sequence}`,
      };
    });
    const withoutUndefined = (value) => parseJson(stringifyReversibly(value));
    assert.deepEqual(
      withoutUndefined(decodeSegment(encodeSegment(entries), "e", sequences)),
      withoutUndefined(wanted),
      `seed ${seed}`,
    );
  }
});

test("any set of sequences comes back from its packed form, and a run takes a few bytes", () => {
  const random = seededRandom(1);
  for (let round = 0; round < 200; round++) {
    const sequences = [1 + Math.floor(random() * 2 ** (round % 52))];
    while (random() < 0.95) sequences.push(sequences.at(-1) + (random() < 0.6 ? 1 : 1 + Math.floor(random() * 1000)));
    assert.deepEqual(unpackSequences(packSequences(sequences)), sequences);
  }
  assert.equal(packSequences(Array.from({ length: 5000 }, (_, index) => 1e6 + index)).length, 5);
});

test("the public form keeps big integers, and takes __proto__ for a name like any other", () => {
  const attrs = [{ name: "__proto__", value: parseJson("9007199254740993") }];
  const text = stringifyJson(publicEvent({ attrs } as never));
  assert.equal(text, '{"attrs":{"__proto__":{"value":9007199254740993}}}');
});
