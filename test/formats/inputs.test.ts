import assert from "node:assert/strict";
import { test } from "node:test";
import * as v from "valibot";
import { compileMatch, subscriptionFilter } from "../../src/formats/match.ts";
import { inputOptions } from "../../src/formats/options.ts";
import { decode, refusal, values } from "./support.ts";

test("a match captures levels and the shortest text that fits", () => {
  const samples = [
    ["topic", "a/{x}/#", "a/b", ["b"]],
    ["topic", "a/+", "a/", []],
    ["topic", "a/+", "a", undefined],
    ["topic", "a/{x}", "a/b/c", undefined],
    ["topic", "a/{x}", "/a/b", undefined],
    ["topic", "dev-{x}/up", "dev-%41/up", ["%41"]],
    ["path", "/in/{x}", "/in/a%2Fb", ["a/b"]],
    ["path", "/in/{x}", "/in/100%", ["100%"]],
    ["file", "{x}_{y}.csv", "sub/a_b_c.csv.csv", ["a", "b_c.csv"]],
    ["file", "{x}_*.csv", "_a_.csv", ["_a"]],
    ["file", "{x}/*.csv", "a.csv", undefined],
    ["file", "log#1+*", "log#1+2", []],
    ["topic", "*a*a*a*a*a*b", "a".repeat(60_000), undefined],
  ];
  for (const [kind, match, address, captures] of samples)
    assert.deepEqual(compileMatch(match, kind)(address), captures, match);
  assert.equal(subscriptionFilter("/a/{x}/dev-{y}/+/#"), "/a/+/+/+/#");
});

test("a mistake in an input is reported at its key", () => {
  const mistakes = [
    ...["a/#/b", "a/{x", "a/{x}/{x}", "a+/b", "{a b}"].map((match) => ({ match })),
    ...["{nobody}", "{"].map((entityId) => ({ entityId })),
    ...["%H:%M", "%Y%m%d%Q", "%Y%m%d%d"].map((timeFormat) => ({ timeFormat })),
    { timeZone: "Mars/Olympus" },
    { encoding: "klingon" },
    { delimiter: '"' },
    { fields: { records: "a", readings: "b" } },
  ];
  for (const mistake of mistakes) {
    const { issues = [] } = v.safeParse(inputOptions, { match: "a/{x}", ...mistake });
    assert.deepEqual(issues.map(v.getDotPath), Object.keys(mistake), JSON.stringify(mistake));
  }
});

test("an entity id can come from several fields, the topic, the client id or the user", async () => {
  const body = '{"model":"TH","id":7,"t":1}';
  const [event] = await decode(body, { fields: { entityId: "{model}-{id}", entityType: "model" } });
  assert.deepEqual([event.entityId, event.entityType, Object.keys(event.attrs)], ["TH-7", "TH", ["t"]]);
  const input = { match: "#", entityId: "{user}@{clientId}:{topic}" };
  assert.equal((await decode(body, input, { topic: "a/b", user: "u", clientId: "c" }))[0].entityId, "u@c:a/b");
  await assert.rejects(decode(body, input), refusal(/no entity id.*\{user\}/));
});

test("an ignored message gives nothing, and an unmatched one is refused without its query string", async () => {
  assert.deepEqual(await decode("not anything", { ignore: true }), []);
  await assert.rejects(decode("{}", { match: "/a" }, { path: "/b?key=secret" }), refusal(/the path "\/b": /));
});

test("fields.readings keeps one part of the message, and paths still reach the rest", async () => {
  const input = { fields: { entityId: "src", time: "params.at", readings: "params" } };
  const [event] = await decode('{"src":"a","dst":"b","params":{"at":1781078400,"w":3}}', input);
  assert.deepEqual([event.entityId, event.time, event.attrs], ["a", "2026-06-10T08:00:00.000Z", { w: { value: 3 } }]);
  const events = await decode('{"ts":1781078400,"d":[{"w":1},{"w":2,"ts":1781078401}]}', { fields: { readings: "d" } });
  assert.deepEqual(
    events.map(({ time }) => time.slice(17, 19)),
    ["00", "01"],
  );
  await assert.rejects(decode('{"src":"a"}', input), refusal(/"params"/));
});

test("names that collide are numbered, so that no value is lost", async () => {
  assert.deepEqual(await values('{"a_b":1,"a":{"b":2},"a_b_2":3,"e":{}}', { flatten: true }), [
    { a_b: 1, a_b_3: 2, a_b_2: 3, e: {} },
  ]);
  assert.deepEqual(await values("m,a=x a=1"), [{ a: "x", a_2: 1 }]);
});

test("readings can be form fields or a query string", async () => {
  const form = { match: "/up", format: "form" };
  const [posted] = await decode(
    "id=007&t=21.5&note=a+b%26&ts=1781078400",
    { ...form, fields: { entityId: "id" } },
    { path: "/up" },
  );
  assert.deepEqual([posted.entityId, posted.time], ["007", "2026-06-10T08:00:00.000Z"]);
  assert.deepEqual(posted.attrs, { t: { value: 21.5 }, note: { value: "a b&" } });
  assert.deepEqual(await values("", form, { path: "/up?i=a&t=21.5&h=40" }), [{ t: 21.5, h: 40 }]);
  const [timed] = await decode("", form, { path: "/up?i=a&t=2026-06-10T10:00:00+02:00&h=40" });
  assert.deepEqual([timed.time, timed.attrs], ["2026-06-10T08:00:00.000Z", { h: { value: 40 } }]);
  assert.deepEqual(await values("", { ...form, format: "ultralight" }, { path: "/up?i=a&d=t|15" }), [{ t: 15 }]);
});

test("NGSI takes one service path for all entities or one for each, and the input's defaults", async () => {
  const data = ["a", "b"].map((id) => ({ id, type: "T", n: { type: "Number", value: 1, metadata: {} } }));
  const paths = async (header) => {
    const headers = header ? { "Fiware-ServicePath": header } : {};
    const input = { match: "/notify", service: "city", servicePath: "/all" };
    const events = await decode(JSON.stringify({ subscriptionId: "s", data }), input, { path: "/notify", headers });
    return events.map(({ service, servicePath }) => service + servicePath);
  };
  assert.deepEqual(await paths(), ["city/all", "city/all"]);
  assert.deepEqual(await paths("/x"), ["city/x", "city/x"]);
  assert.deepEqual(await paths("/x,/y"), ["city/x", "city/y"]);
  await assert.rejects(paths("/x,/y,/z"), refusal(/3 service paths for 2 entities/));
  assert.deepEqual(await decode(JSON.stringify({ actionType: "delete", entities: data })), []);
});

test("SenML times below 2^28 are relative to the arrival", async () => {
  const [event] = await decode('[{"n":"a","v":1,"t":-1.5}]');
  assert.equal(event.time, "2029-12-31T23:59:58.500Z");
});
