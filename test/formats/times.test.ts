import assert from "node:assert/strict";
import { test } from "node:test";
import { createDecoder } from "../../src/formats/decoder.ts";
import { decode, inputsOf, messageOf, refusal } from "./support.ts";

const timesOf = async (literals, input?) => {
  const body = `[${literals.map((literal) => `{"time":${literal},"n":1}`)}]`;
  return (await decode(body, input)).map(({ time }) => time);
};
const written = (texts, input?) =>
  timesOf(
    texts.map((text) => JSON.stringify(text)),
    input,
  );

test("an epoch keeps every digit down to nanoseconds, in any unit", async () => {
  const literals = ["1781078403.999999999", "1781078403999.999999", '"1781078403999999.999"', "1781078403999999999"];
  assert.deepEqual(new Set(await timesOf(literals)), new Set(["2026-06-10T08:00:03.999999999Z"]));
  assert.deepEqual(await timesOf(["1.7810784e9", "1781078400000000", "0", "-5", "86400"]), [
    ...["2026-06-10T08:00:00.000Z", "2026-06-10T08:00:00.000Z"],
    ...[undefined, undefined, undefined],
  ]);
});

test("the usual ways to write one time all give it", async () => {
  const texts = [
    "2026-06-13T14:05:00Z",
    "2026/6/13 2:05 PM",
    "2026-06-13 16:05:00.000 +0200",
    "13.06.26 14:05",
    "13-Jun-2026 14:05:00 UTC",
    "June 13, 2026, 2:05:00 pm",
    "Sat, 13 Jun 2026 14:05:00 GMT",
  ];
  assert.deepEqual(new Set(await written(texts)), new Set(["2026-06-13T14:05:00.000Z"]));
});

test("an impossible time is refused, and never rolled over", async () => {
  const texts = [
    "2026-02-29",
    "2026-13-01",
    "13/13/2026",
    "2026-01-01 24:01",
    "2026-01-01 13:00 PM",
    "2026-01-01 1:60",
  ];
  for (const text of [...texts, "2026-01-01T00:00+25:00", "soon", "1e30", true, {}]) {
    await assert.rejects(written([text]), refusal(/unreadable or impossible/), String(text));
  }
});

test("any date in the message decides the order for all, also for earlier ones", async () => {
  assert.equal((await written(["03/04/2026", "04/13/2026"]))[0], "2026-03-04T00:00:00.000Z");
  assert.equal((await written(["03/04/2026", "13/04/2026"]))[0], "2026-04-03T00:00:00.000Z");
  await assert.rejects(written(["13/04/2026", "04/13/2026"]), refusal(/"04\/13\/2026".*dateOrder/));
  await assert.rejects(written(["13/04/2026"], { dateOrder: "mdy" }), refusal(/dateOrder/));
});

test("a skipped local time takes the offset from before the change, in every kind of zone", async () => {
  assert.deepEqual(await written(["2026-03-29 02:30"], { timeZone: "Europe/Madrid" }), ["2026-03-29T01:30:00.000Z"]);
  assert.deepEqual(await written(["2026-03-08 02:30"], { timeZone: "America/St_Johns" }), ["2026-03-08T06:00:00.000Z"]);
  assert.deepEqual(await written(["2026-10-04 02:15"], { timeZone: "Australia/Lord_Howe" }), [
    "2026-10-03T15:45:00.000Z",
  ]);
  assert.deepEqual(await written(["2026-01-01"], { timeZone: "+05:30" }), ["2025-12-31T18:30:00.000Z"]);
});

test("a repeated hour is followed for each entity by itself", async () => {
  const csv = "time,id,n\n2026-10-25 02:30,a,1\n2026-10-25 02:30,b,1\n2026-10-25 02:30,a,1\n";
  const events = await decode(csv, { timeZone: "Europe/Madrid", fields: { entityId: "id" } });
  assert.deepEqual(
    events.map(({ time }) => time.slice(11, 16)),
    ["00:30", "00:30", "01:30"],
  );
});

test("a stated time format reads what would be misread without it", async () => {
  const eight = ["2026-06-10T08:00:00.000Z"];
  assert.deepEqual(await timesOf(["20260610080000"], { timeFormat: "%Y%m%d%H%M%S" }), eight);
  assert.deepEqual(await written(["26.161 (0800)"], { timeFormat: "%y.%j (%H%M)" }), eight);
  await assert.rejects(timesOf(["202606"], { timeFormat: "%Y-%m-%d" }), refusal(/timeFormat/));

  const serial = "time;n\n46183,416667;1\n";
  await assert.rejects(decode(serial), refusal(/line 2: .*"spreadsheet"/));
  assert.equal((await decode(serial, { timeFormat: "spreadsheet", timeZone: "Europe/Rome" }))[0].time, eight[0]);
  assert.equal((await decode("time,n\n46183.416667,1\n", { timeFormat: "epoch" }))[0].time, undefined);
});

test("an empty time gives way to another member that holds one", async () => {
  for (const time of ["", null, 0]) {
    const [event] = await decode(JSON.stringify({ time, timestamp: 1781078400, n: 1 }));
    assert.equal(event.time, "2026-06-10T08:00:00.000Z");
    assert.deepEqual(Object.keys(event.attrs), ["time", "n"]);
  }
});

test("under an unset clock, an epoch whose digits spell a date of long ago is an epoch", async () => {
  const decoder = await createDecoder(inputsOf({ match: "{entityId}" }), "topic", new Map());
  const timeOf = (ts) =>
    decoder.decode(messageOf({ body: `{"ts":${ts},"n":1}` }), { receivedAtMs: 5000 }).readings[0].time;
  assert.equal(timeOf(1801011200), "2027-01-27T00:53:20.000Z");
  assert.throws(() => timeOf(2026030207), refusal(/date in digits/));
});

test("a column of clock times is joined only to dates that have none", async () => {
  const timesIn = async (...rows) =>
    (await decode(`timestamp,time,n\n${rows.join("\n")}\n`)).map(({ time }) => time.slice(11, 16));
  assert.deepEqual(await timesIn("2026-05-11 10:00:00,12:00,1"), ["10:00"]);
  assert.deepEqual(await timesIn("2026-05-11 00:00:00,02:00,1", "2026-05-11 00:15:00,02:15,1"), ["00:00", "00:15"]);
  assert.deepEqual(await timesIn("2026-05-11 00:00:00,02:00,1", "2026-05-11 00:00:00,02:15,1"), ["02:00", "02:15"]);
});

test("a first column named for the zone is judged by its cells", async () => {
  const table = (zone) => decode(`timezone,time,n\n${zone},2026-05-11 10:00,1\n`);
  assert.equal((await table("UTC"))[0].time, "2026-05-11T10:00:00.000Z");
  await assert.rejects(table("Europe/Berlin"), refusal(/set "timeZone"/));
});
