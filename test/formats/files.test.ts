import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { decode, refusal, streamed, values } from "./support.ts";

const CLEAN = "time,temp,energy,note\n2026-06-10 08:00,21.5,12481,café\n2026-06-13 08:00,-0.5,12480.25,ok\n";
const utf16 = (text) => Buffer.from(text, "utf16le");
const regional = (one, two) =>
  CLEAN.replaceAll(",", ";").replaceAll(".", ",").replace("12481", one).replace("12480", two);

const SAVED_AS = {
  "a BOM": `\uFEFF${CLEAN}`,
  "UTF-16": utf16(`\uFEFF${CLEAN.replaceAll("\n", "\r\n")}`),
  "big-endian UTF-16": utf16(`\uFEFF${CLEAN}`).swap16(),
  "UTF-16 without a BOM": utf16(CLEAN),
  "UTF-16 and CR alone": utf16(`\uFEFF上\r${CLEAN.replaceAll("\n", "\r")}`),
  "Windows-1252": Buffer.from(CLEAN, "latin1"),
  "CR alone": CLEAN.replaceAll("\n", "\r"),
  tabs: CLEAN.replaceAll(",", "\t"),
  "a declared delimiter": `sep=|\n${CLEAN.replaceAll(",", "|")}`,
  "decimal commas after thousands": regional("12.481", "12.480").replace("21,5", "21.5"),
  "French numbers": regional("12\u202f481", "12\u00a0480").replace(";-0", ";−0"),
  "titles with other delimiters": `Site; north; east\n\nExported,today\n${CLEAN}`,
  "blank lines and padding": `\n${CLEAN.replaceAll("\n", "\n\n,,,\n")}\0\0\0`,
  "every cell quoted": CLEAN.replace(/[^,\n]+/g, '"$&"'),
  "two files joined": CLEAN.replace("café\n", "café\n\uFEFFtime,temp,energy,note\n"),
  "a header in capitals": CLEAN.replace("time", "TIME"),
  "month first, proven late": CLEAN.replace(/2026-06-(\d\d)/g, "06/$1/2026"),
  gzip: gzipSync(CLEAN),
};

for (const [way, content] of Object.entries(SAVED_AS)) {
  test(`a file with ${way} gives the events of a clean one, whole and streamed`, async () => {
    const clean = await decode(CLEAN);
    assert.equal(clean.length, 2);
    assert.deepEqual(await decode(content), clean);
    assert.deepEqual(await streamed(content, {}, 17), clean);
  });
}

test("what the last line of a long file settles holds for its first", async () => {
  const filler = "02/01/2026;7;x\n".repeat(3000);
  const body = Buffer.from(`time;n;s\n01/02/2026;1.250;Ã©\n${filler}13/02/2026;2,5;é\n`, "latin1");
  const events = await streamed(body, {}, 1000);
  assert.deepEqual(events, await decode(body));
  assert.deepEqual(
    [events[0].time, events[0].attrs],
    ["2026-02-01T00:00:00.000Z", { n: { value: 1250 }, s: { value: "Ã©" } }],
  );
});

test("a quoted cell may span the chunks of a streamed file, and lines are still counted", async () => {
  const body = `ts,s\n${'1781078400,"a\r\n""b"",\r\nc"\r\n'.repeat(1500)}oops\n`;
  const events = await streamed(body, {}, 333);
  assert.deepEqual(new Set(events.slice(0, -1).map(({ attrs }) => attrs.s.value)), new Set(['a\n"b",\nc']));
  assert.deepEqual([events.length, events.at(-1)], [1501, "line 4502: the row has 1 cells where the header has 2"]);
});

test("JSON Lines with a damaged first line are not taken for CSV", async () => {
  const body = 'p":1,"b":2}\n{"a":1,"b":2}\n{"a":3,"b":4}\n';
  await assert.rejects(decode(body), refusal(/^line 1: invalid JSON/));
  assert.equal((await streamed(body, {}, 17)).length, 3);
  await assert.rejects(streamed('{"r":[\n{"a":1},\n{"a":2}\n', {}, 17), refusal(/cut off/));
});

test("CSV without a header needs its columns named, and may state its encoding and decimal mark", async () => {
  const body = Buffer.from("2026-06-10 08:00;x;\x9a;1,234.5\n", "latin1");
  await assert.rejects(decode(body, { format: "csv" }), refusal(/"columns"/));
  const input = { columns: ["time", "", "s", "n"], encoding: "windows-1251", decimalMark: "." };
  assert.deepEqual(await values(body, input), [{ s: "љ", n: 1234.5 }]);
});

test("a first row of words is data when nothing marks it as units", async () => {
  assert.deepEqual(await values("door,state\nfront,open\nback,shut\n"), [
    { door: "front", state: "open" },
    { door: "back", state: "shut" },
  ]);
  assert.deepEqual(await values('size,a,a\nin,m,m\n5" pipe,1,2\n'), [{ size: '5" pipe', a: 1, a_2: 2 }]);
});

test("a TOA5 head is found below a title, and across blank rows", async () => {
  const rows = ["TOA5,Ridge,CR1000", "TIMESTAMP,RECORD,V", "TS,RN,Volts", ",,Min", "2026-06-13 01:00:00,7,12.8"];
  const [event, ...more] = await decode(`Export\n${rows.join("\n \n,,\n")}\n`, { match: "*" });
  const attrs = { RECORD: { value: 7 }, V: { value: 12.8, metadata: { unitCode: { value: "Volts" } } } };
  assert.deepEqual([event.entityId, event.time, event.attrs, more], ["Ridge", "2026-06-13T01:00:00.000Z", attrs, []]);
});

test("past a limit the refusal says which", { timeout: 60_000 }, async () => {
  const wide = Array.from({ length: 10_001 }, (_, index) => `a${index}`);
  const envelope = JSON.stringify({ big: "x".repeat(1e6), r: Array(1000).fill({ n: 1 }) });
  const bomb = Buffer.concat(Array(40).fill(gzipSync(Buffer.alloc(2 ** 20, "a"))));
  const samples = [
    [Buffer.alloc(2 ** 25 + 1), {}, /the message is too large.*32 MiB/],
    [bomb, {}, /decompressed message is too large/],
    [`{"a":${"[".repeat(1e6)}`, {}, /nesting.*64/],
    [`${"[".repeat(65)}${"]".repeat(65)}`, { format: "value" }, /nesting/],
    [Buffer.alloc(1e5, 0x81), { format: "json" }, /nesting/],
    [JSON.stringify(Object.fromEntries(wide.map((name) => [name, 1]))), {}, /too many attributes.*10000/],
    [`${wide.join("|1|")}|1`, {}, /too many attributes/],
    [`${wide}\n${wide}x\n`, {}, /too many attributes/],
    [`[${"{},".repeat(2e6)}{}]`, {}, /too many values/],
    [envelope, { fields: { records: "r" } }, /once made into events.*256 MiB/],
    [`{"a":${"9".repeat(10_001)}}`, {}, /digits/],
    [`m a=${"9".repeat(10_001)}i`, { format: "line-protocol" }, /digits/],
  ];
  for (const [body, input, reason] of samples)
    await assert.rejects(decode(body, input), refusal(reason), String(reason));
  await assert.rejects(streamed(bomb, {}, 2 ** 18), refusal(/a line of the file is too large/));
});
