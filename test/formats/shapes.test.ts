// Where the readings and the time of a message are, and what is refused since they are nowhere.
import assert from "node:assert/strict";
import { test } from "node:test";
import { decode, refusal, values, valuesOf } from "./support.ts";

const brief = async (body, input?, where?) =>
  (await decode(typeof body === "string" ? body : JSON.stringify(body), input, where)).map((event) => [
    event.entityId,
    event.time,
    valuesOf(event),
  ]);
const EIGHT = "2026-06-10T08:00:00.000Z";
const bytes = (hex) => Buffer.from(hex, "hex");

test("records are found by keys and positions, and inherit what lies beside their way", async () => {
  const zigbee = { ts: 1_781_078_400, ZbReceived: { "0x1A": { t: 1 }, "0x2B": { key: "own", t: 2 } } };
  assert.deepEqual(await brief(zigbee, { fields: { records: "ZbReceived.*", entityId: "{key}" } }), [
    ["0x1A", EIGHT, { t: 1 }],
    ["own", EIGHT, { t: 2 }],
  ]);
  assert.deepEqual(await brief({ temps: [4, 5] }, { fields: { records: "temps[]", entityId: "{entityId}-{index}" } }), [
    ["dev-0", undefined, { value: 4 }],
    ["dev-1", undefined, { value: 5 }],
  ]);
  const sent = { timestamp: 1_781_079_999, rows: [{ ts: 1_781_078_400, n: 1 }] };
  assert.deepEqual(await brief(sent, { fields: { records: "rows" } }), [
    ["dev", EIGHT, { timestamp: 1_781_079_999, n: 1 }],
  ]);
  await assert.rejects(
    brief({ meters: [{ id: 1 }] }, { fields: { records: "meters[].channels[]" } }),
    refusal(/"channels"/),
  );
});

test("a path leads into JSON inside a string", async () => {
  const body = { payload: JSON.stringify({ id: "a", rows: [{ n: 1 }] }) };
  assert.deepEqual(await brief(body, { fields: { readings: "payload.rows", entityId: "payload.id" } }), [
    ["a", undefined, { n: 1 }],
  ]);
  assert.deepEqual(await values(JSON.stringify('{"n":1}')), [{ n: 1 }]);
});

test("pairs keep their units and times, and may be the whole message", async () => {
  const pairs = { name: "tag", value: "val" };
  const list = [
    { tag: "a", val: 1, unit: "m", ts: 1_781_078_400 },
    { tag: "a", val: 2, ts: 1_781_078_399 },
  ];
  const [event] = await decode(JSON.stringify(list), { fields: { pairs } });
  assert.equal(event.time, EIGHT);
  assert.deepEqual(event.attrs, {
    a: { value: 1, metadata: { unit: { value: "m" } } },
    a_2: { value: 2, time: "2026-06-10T07:59:59.000Z" },
  });
  await assert.rejects(decode('[{"tag":"a","v":1}]', { fields: { pairs } }), refusal(/no pair has "val"/));
});

test("a number is a time only near the present, and otherwise stays a value", async () => {
  assert.deepEqual(await brief({ time: 42, timestamp: EIGHT }), [["dev", EIGHT, { time: 42 }]]);
  assert.deepEqual(await brief({ time: "PT5M" }), [["dev", undefined, { time: "PT5M" }]]);
  assert.deepEqual(await brief({ time: "", n: 1 }), [["dev", undefined, { n: 1 }]]);
  assert.deepEqual(await brief({ time: EIGHT }, { fields: { time: false } }), [["dev", undefined, { time: EIGHT }]]);
  assert.deepEqual(await brief("time=42", { format: "form" }), [["dev", undefined, { time: 42 }]]);
  assert.equal((await brief({ ts: 631_152_000, n: 1 }, { fields: { time: "ts" } }))[0][1], "1990-01-01T00:00:00.000Z");
  for (const ts of [20_260_302, 2_603_020_715, 20_260_302_071_500])
    await assert.rejects(brief({ ts, n: 1 }), refusal(/a date in digits/));
});

test("a modem's and a meter's times are read as they mean them", async () => {
  const timeOf = async (ts, input?) => (await brief({ ts, n: 1 }, input))[0][1];
  assert.equal(await timeOf("26/06/10,13:45:00+23"), EIGHT);
  const amsterdam = { timeZone: "Europe/Amsterdam" };
  assert.equal(await timeOf("261025023000S", amsterdam), "2026-10-25T00:30:00.000Z");
  assert.equal(await timeOf("261025023000W", amsterdam), "2026-10-25T01:30:00.000Z");
  await assert.rejects(timeOf("261025023000W"), refusal(/"timeZone"/));
  for (const ts of ["20260610T080000Z", "Wed Jun 10 08:00:00 2026", "08:00 2026-06-10"])
    assert.equal(await timeOf(ts), EIGHT);
  assert.equal(await timeOf("17/01/29"), "2029-01-17T00:00:00.000Z");
});

test("a timestamp that contradicts the precision is refused", async () => {
  const read = (precision) =>
    decode("m n=1 1781078400", { match: "/w", entityId: "a" }, { path: `/w?precision=${precision}` });
  assert.equal((await read("s"))[0].time, EIGHT);
  for (const precision of ["ns", "h", "days"]) await assert.rejects(read(precision), refusal(/precision/));
});

test("a point's tags can name its entity", async () => {
  const events = await brief("cpu,host=a:1,cpu=0 n=1\nmem n=2", { fields: { entityId: "{tags}" } });
  assert.deepEqual(events, [
    ["0:a%3A1", undefined, { host: "a:1", cpu: "0", n: 1 }],
    ["mem", undefined, { n: 2 }],
  ]);
});

test("binary is never made into text, and the format bytes keeps every byte", async () => {
  for (const hex of ["0000", "c800", "002a", "41ac0000", "ffe4"])
    await assert.rejects(decode(bytes(hex), { format: "value" }), refusal(/"bytes"/), hex);
  assert.deepEqual(await values(bytes("3231b0430000"), { format: "value" }), [{ value: "21°C" }]);
  assert.deepEqual(await values(bytes("1f8b200a00"), { format: "bytes" }), [{ value: "H4sgCgA=" }]);
});

test("a stated charset and decimal mark are obeyed in every format", async () => {
  const headers = { "content-type": "text/plain; charset=ISO-8859-2" };
  assert.deepEqual(await values(bytes("a3f364bc"), { format: "value" }, { headers }), [{ value: "Łódź" }]);
  assert.deepEqual(await values("town=%A3%F3d%BC", { format: "form" }, { headers }), [{ town: "Łódź" }]);
  const input = { decimalMark: ",", keepText: ["card"] };
  assert.deepEqual(await values("a|21,5|b|1.250|card|1,2", input), [{ a: 21.5, b: 1250, card: "1,2" }]);
});

test("of a JSON member that occurs twice, the last counts", async () => {
  assert.deepEqual(await values('{"n":1,"n":2}'), [{ n: 2 }]);
});

test("ChirpStack 3's uplinks are read under their DevEUI, and its joins give nothing", async () => {
  const base = { applicationID: "3", devEUI: "AgAAAAAACgE=", txInfo: {} };
  const uplink = {
    ...base,
    fPort: 2,
    fCnt: 4,
    objectJSON: '{"m":31}',
    publishedAt: EIGHT,
    rxInfo: [{ rssi: -57, loRaSNR: 9 }],
  };
  assert.deepEqual(await brief(uplink, { match: "#" }), [
    ["0200000000000a01", EIGHT, { m: 31, fPort: 2, fCnt: 4, rssi: -57, snr: 9 }],
  ]);
  assert.deepEqual(await brief({ ...base, devAddr: "AFE5Qg==" }, { match: "#" }), []);
});

test("a message that its format does not recognise is refused, and not an empty success", async () => {
  for (const format of ["ttn", "chirpstack", "senml", "csv", "form", "ultralight", "line-protocol", "cygnet"]) {
    await assert.rejects(decode('{"temp":21.5,"hum":40}', { format }), refusal(/./), format);
  }
  await assert.rejects(decode("21.5", { format: "ultralight" }), refusal(/incomplete pair/));
  await assert.rejects(decode("21.5,40", { format: "csv" }), refusal(/"columns"/));
  await assert.rejects(decode("", { match: "/{entityId}" }, { path: "/a?temp=21.5" }), refusal(/"form"/));
});
