// Objects and lists of very many members, at each place where a reader looks into one.
import assert from "node:assert/strict";
import { test } from "node:test";
import { packedText } from "../../src/event/packed.ts";
import { createDecoder } from "../../src/formats/decoder.ts";
import { MOST_METADATA_ITEMS } from "../../src/formats/metadata.ts";
import { SLOW } from "./live.ts";
import { arrival, decode, inputsOf, messageOf, refusal, values } from "./support.ts";

const TIME = "2026-05-14T08:00:00.000Z";
const json = JSON.stringify;
const listOf = (count, item) => Array.from({ length: count }, (_, at) => item(at));
const membersOf = (count, value = 1) => Object.fromEntries(listOf(count, (at) => [`k${at}`, value]));
const wide = membersOf(120_000);
const entity = (level) => json({ id: "d", type: "Tank", level });

test("a path finds and removes a member among very many", SLOW, async () => {
  const [event] = await decode(json({ device: { ...wide, id: "d7", last: 1 } }), { fields: { entityId: "device.id" } });
  assert.equal(event.entityId, "d7");
  assert.deepEqual(event.attrs.device.value, { ...wide, last: 1 });
});

test("a time is found among very many members beside the readings", SLOW, async () => {
  const [event] = await decode(json({ readings: { n: 1 }, ...wide, Time: TIME }), { fields: { readings: "readings" } });
  assert.deepEqual([event.time, event.attrs], [TIME, { n: { value: 1 } }]);
});

test("times keep their nanoseconds within a packed list, and within a long string", SLOW, async () => {
  const times = listOf(60_000, (at) => `${1_781_000_000 + at}.123456789`);
  const rows = `{"rows":[${times.map((time) => `{"time":${time},"n":1}`)}],"site":{"a":[1]}}`;
  for (const [body, records] of [
    [rows, "rows[]"],
    [json({ p: rows }), "p.rows[]"],
    [json(rows), "rows[]"],
  ]) {
    const events = await decode(body, { fields: { records } });
    assert.equal(events.filter(({ time }) => time.endsWith(".123456789Z")).length, times.length, records);
  }
});

test("a time far back in a long list is not taken for a later one that is the same as a double", SLOW, async () => {
  const between = listOf(12_000, () => '{"time":1781000001,"v":2}');
  const events = await decode(`[{"time":1781000000.123456701,"v":1},${between},{"time":1781000000.123456799,"v":3}]`);
  assert.deepEqual([events[0].time.slice(19), events.at(-1).time.slice(19)], [".123456701Z", ".123456799Z"]);
  const pack = await decode(
    `[{"bn":"d:","bt":1781000000.123456701},${listOf(12_000, (t) => json({ n: "level", v: 1, t }))}]`,
  );
  assert.equal(pack.at(-1).time.slice(19), ".123456701Z");
});

test("very many members refuse a message only once a record would inherit them", SLOW, async () => {
  const input = { fields: { records: "r[]" } };
  assert.deepEqual(await decode(json({ ...wide, r: [] }), input), []);
  await assert.rejects(decode(json({ ...wide, r: [{ n: 1 }] }), input), refusal(/too many attributes/));
});

test("a long string that is past a limit as JSON refuses a message only if a path leads into it", SLOW, async () => {
  const deep = `${"[".repeat(100)}${"1,".repeat(100_000)}1${"]".repeat(100)}`;
  assert.deepEqual(await values(json({ p: deep })), [{ p: deep }]);
  await assert.rejects(decode(json({ p: deep }), { fields: { readings: "p" } }), refusal(/nesting is too deep/));
});

test("metadata stays item by item up to its limit, and is one item beyond it", SLOW, async () => {
  const [most] = await decode(entity({ type: "Number", value: 1, metadata: membersOf(MOST_METADATA_ITEMS) }));
  assert.deepEqual(most.attrs.level.metadata, membersOf(MOST_METADATA_ITEMS, { value: 1 }));

  const stamp = { type: "DateTime", value: TIME };
  const metadatas = [...listOf(60_000, () => ({ name: "m", value: 1 })), { name: "TimeInstant", ...stamp }];
  const v1 = { id: "d", type: "Tank", attributes: [{ name: "level", value: 1, metadatas }] };
  const wrapped = membersOf(60_000, { value: 1 });
  const origin = { eventId: "a-1", gateway: "g", service: "s", servicePath: "/", receivedAt: TIME, time: TIME };
  const samples = [
    [entity({ value: 1, metadata: { ...wide, TimeInstant: stamp } }), { metadata: { ...wide, TimeInstant: stamp } }],
    [entity({ value: 1, ...wide, observedAt: TIME }), { ...wide, observedAt: TIME }],
    [json({ contextElements: [v1] }), { metadatas }],
    [
      json({ ...origin, entityId: "d", entityType: "Tank", attrs: { level: { value: 1, metadata: wrapped } } }),
      wrapped,
    ],
    [
      json([{ n: "level", v: 1, ...wide, time: TIME }]),
      wide,
      { format: "json", fields: { pairs: { name: "n", value: "v" } } },
    ],
  ];
  for (const [body, sent, input] of samples) {
    const [{ time, attrs }] = await decode(body, input);
    assert.deepEqual([time, attrs], [TIME, { level: { value: 1, metadata: { cygnet_metadata: { value: sent } } } }]);
  }
});

test("SenML, NGSI and LoRaWAN find what they need among very many members", SLOW, async () => {
  assert.deepEqual(await values(json([{ bn: "d:", ...wide, n: "level", v: 2 }])), [{ level: 2 }]);
  await assert.rejects(decode(json([{ bn: "d:", ...wide, v: 2, x_: 1 }])), refusal(/"x_" must be understood/));

  const body = { subscriptionId: "s", data: [{ id: "d", type: "Tank", n: 1 }] };
  const [{ service }] = await decode(json({ metadata: { ...wide, "NGSILD-Tenant": "plant" }, body }));
  assert.equal(service, "plant");

  const gateways = listOf(120_000, (at) => ({ rssi: at === 70_000 ? -5 : -90 }));
  const ids = { end_device_ids: { device_id: "d" } };
  const [{ rssi }] = await values(json({ ...ids, uplink_message: { rx_metadata: gateways } }));
  assert.equal(rssi, -5);
  assert.deepEqual(await decode(json({ ...ids, ...wide, join_accept: {} })), []);
  await assert.rejects(decode(json({ ...ids, ...wide })), refusal(/not a message of The Things Stack/));
});

test("a long NGSI v1 notification is handed over in slices", SLOW, async () => {
  const contextElement = { id: "d", type: "Tank", attributes: [{ name: "n", value: 1 }] };
  const body = json({ contextResponses: listOf(40_000, () => ({ contextElement })) });
  const decoder = await createDecoder(inputsOf({ match: "{entityId}" }), "topic", new Map());
  const sizes = await Array.fromAsync(decoder.slices(messageOf({ body }), arrival), ({ readings }) => readings.length);
  assert.equal(
    sizes.reduce((sum, size) => sum + size),
    40_000,
  );
  assert.ok(Math.max(...sizes) <= 5000);
});

test("thousands of short lists in one event stay packed", SLOW, async () => {
  const body = json(
    membersOf(
      9000,
      listOf(80, () => ({})),
    ),
  );
  const decoder = await createDecoder(inputsOf({ match: "{entityId}" }), "topic", new Map());
  const [{ attrs }] = decoder.decode(messageOf({ body }), arrival).readings;
  assert.equal(attrs.filter(({ value }) => packedText(value)).length, 9000);
});

test("escapes in a long text are read as in a short one", SLOW, async () => {
  for (const count of [1, 200_000]) {
    const note = 'é"\\ x'.repeat(count);
    const bodies = [
      [`Tank note="${note.replace(/["\\]/g, "\\$&")}"`, "line-protocol"],
      [`n,note\n1,"${note.replaceAll('"', '""')}"\n`, "csv"],
      [String(new URLSearchParams({ note })), "form"],
    ];
    for (const [body, format] of bodies) assert.ok((await values(body, { format }))[0].note === note, format);
  }
});
