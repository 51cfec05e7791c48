// A table gives the right events or a refusal, and never other events.

import assert from "node:assert/strict";
import { test } from "node:test";
import { strToU8, zipSync } from "fflate";
import { sheetAsCsv } from "../../src/formats/workbook/sheet.ts";
import { seededRandom } from "../support/basics.ts";
import { decode, refusal, streamed, values, valuesOf } from "./support.ts";

const SEED = Number(process.env.CYGNET_SEED ?? 1);
const ROUNDS = Number(process.env.CYGNET_ROUNDS ?? 60);
const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");

const DATES = [
  ({ y, m, d }) => `${y}-${m}-${d}`,
  ({ y, m, d }) => `${y}/${Number(m)}/${Number(d)}`,
  ({ y, m, d }) => `${d}.${m}.${y}`,
  ({ y, m, d }) => `${Number(m)}/${Number(d)}/${y}`,
  ({ y, m, d }) => `${d}/${m}/${y.slice(2)}`,
  ({ y, m, d }) => `${m}/${d}/${y.slice(2)}`,
  ({ y, m, d }) => `${y.slice(2)}.${m}.${d}`,
  ({ y, m, d }) => `${d}-${MONTHS[m - 1]}-${y}`,
  ({ y, m, d }) => `${d}. Mrz. ${y}`.replace("Mrz.", ["Mrz", "Okt", "Dez"][m % 3]),
];
const CLOCKS = [
  ({ h, min }) => `${h}:${min}`,
  ({ h, min }) => `${Number(h)}:${min}:00`,
  ({ h, min }) => `${h % 12 || 12}:${min}:00  ${h < 12 ? "AM" : "PM"}`,
  ({ h, min }) => `${h % 12 || 12}:${min} ${h < 12 ? "dop." : "odp."}`,
  ({ h, min }) => `${h}h${min}`,
];
const HEADINGS = [
  ["time"],
  ["Date & Time"],
  ["Zeitstempel"],
  ["Measured"],
  [""],
  ["Date", "Time"],
  ["Datum", "Uhrzeit"],
  ["Fecha", "Hora"],
  ["Day", "At"],
];
const PREAMBLES = [
  ["Logger export"],
  [],
  ["Station", "W1"],
  ["Serial", "4711", "v2"],
  ["", "", "Range low", "0.05"],
  ["Printed", "14.05.2026 12:00:00"],
  ["Time", "10"],
  ["Date", "2026-05-14"],
  ["Time zone", "UTC"],
  ["--------"],
];

function randomTable(seed) {
  const random = seededRandom(seed);
  const below = (bound) => Math.floor(random() * bound);
  const pick = (items) => items[below(items.length)];
  const [delimiter, date, clock, heading] = [pick([",", ";", "\t"]), pick(DATES), pick(CLOCKS), pick(HEADINGS)];
  const number = delimiter !== "," && random() < 0.5 ? (value) => String(value).replace(".", ",") : String;
  const offsetHours = heading[0] && random() < 0.3 ? below(9) - 4 : 0;
  const zone = offsetHours
    ? pick([" GMT #:00", " (UTC#)"]).replace("#", offsetHours < 0 ? offsetHours : `+${offsetHours}`)
    : "";
  const names = ["level", "temp", "volts"].slice(0, 1 + below(3));
  const [startMs, stepMs] = [Date.UTC(2029, 0, 1) + below(360 * 96) * 900_000, pick([60_000, 3_600_000, 86_400_000])];
  const rows = Array.from({ length: below(5) }, () => pick(PREAMBLES));
  rows.push([...heading.slice(0, -1), heading.at(-1) + zone, ...names]);
  if (random() < 0.3) rows.push([...heading.map(() => ""), ...names.map(() => "[m]")]);
  const events = Array.from({ length: 1 + below(4) }, (_, index) => {
    const ms = startMs + index * stepMs;
    const [y, m, d, h, min] = new Date(ms + offsetHours * 3_600_000).toISOString().split(/\D/);
    const readings = names.map((name) =>
      [name, below(9000) / 100 - 20].map((one) => (one === name ? one : Number(one.toFixed(2)))),
    );
    const when = [date({ y, m, d }), clock({ h, min })];
    rows.push([...(heading.length > 1 ? when : [when.join(" ")]), ...readings.map(([, value]) => number(value))]);
    if (random() < 0.1) rows.push([]);
    return [new Date(ms).toISOString(), Object.fromEntries(readings)];
  });
  return { text: rows.map((cells) => `${cells.join(delimiter)}\n`).join(""), events };
}

test("a table with any preamble, header, date spelling and separator is read rightly or refused", {
  timeout: 600_000,
}, async () => {
  const outcomes = { read: 0, refused: 0 };
  for (let seed = SEED; seed < SEED + 25 * ROUNDS; seed++) {
    const { text, events } = randomTable(seed);
    const found = await streamed(text, { format: "csv" }, 2 ** 18).catch(
      (error) => refusal(/"\w+(?:\.\w+)?"|cells/)(error) && [],
    );
    const stored = found.filter((one) => typeof one !== "string").map((event) => [event.time, valuesOf(event)]);
    outcomes[stored.length > 0 ? "read" : "refused"]++;
    if (found.length > 0) assert.deepEqual(stored, events, `seed ${seed}:\n${text}`);
  }
  assert.ok(outcomes.read > 5 * ROUNDS && outcomes.refused > 0, JSON.stringify(outcomes));
});

const timesIn = async (text, input?) => (await decode(text, input)).map(({ time }) => time?.slice(0, 16));

test("a table whose time is in doubt is refused with the option that settles it", async () => {
  const samples = [
    ["start,end,n\n2026-05-14 08:00,2026-05-14 09:00,1\n", /"start", "end" hold dates.*"fields.time"/],
    ["id,Calibration date,n\na,2026-05-14,1\n", /"Calibration date" holds dates/],
    ["Date,Hour,n\n2026-05-14,8,1\n", /"Hour" may hold the time of day/],
    ["Year,Month,Day,n\n2026,5,14,1\n", /parts of a date/],
    ["Date-Time (EDT),n\n2026-05-14 08:00,1\n", /"EDT".*"timeZone"/],
    ["Time zone: UTC+2\ntime,n\n2026-05-14 08:00,1\n", /"timeZone"/],
    ["time,n\n2026-05-14 08:00,1\n,2\n", /line 3: the row has no time/],
    ["time,n\n631152000,1\n", /"timeFormat" to "epoch"/],
    ["Datum;n\n46156;1\n", /"spreadsheet"/],
    ["2026-05-14 08:00,1\ntime,n\n2026-05-14 09:00,2\n", /line 1: found data/],
    ["time\tn\n2026-05-14\t1,234\n2026-05-15\t21.5\n", /"decimalMark"/],
    ["time,a,b\n2026-05-14,1,2\n2026-05-15,1", /line 3: the row has 2 cells/],
    ["time,a,note\n2026-05-14,1,x\n2026-05-15,2,y\n2026-05-16,z\n", /line 4: the row has 2 cells/],
  ];
  for (const [text, reason] of samples) await assert.rejects(decode(text), refusal(reason), text);
  assert.deepEqual(await values(samples[1][0], { fields: { time: false } }), [
    { id: "a", "Calibration date": "2026-05-14", n: 1 },
  ]);
});

test("headings settle the zone and the date order, and a count under a time's name stays a value", async () => {
  assert.deepEqual(await timesIn("time_utc,n\n2026-05-14 08:00,1\n", { timeZone: "Asia/Tokyo" }), ["2026-05-14T08:00"]);
  assert.deepEqual(await timesIn("Time (Europe/Rome),n\n2026-05-14 08:00,1\n"), ["2026-05-14T06:00"]);
  assert.deepEqual(await timesIn("Date (mm/dd/yyyy),n\n03/04/2026,1\n"), ["2026-03-04T00:00"]);
  assert.deepEqual(await timesIn("time,Date,n\n5,2026-05-14 08:00,1\n"), ["2026-05-14T08:00"]);
  assert.deepEqual(await values("time,n\n0,1\n36000000,2\n"), [
    { time: 0, n: 1 },
    { time: 36_000_000, n: 2 },
  ]);
  // One of these days is nearer to the arrival if it is read year first, but the others show that it is not.
  assert.deepEqual(await timesIn("time,n\n28/05/27,1\n29/05/27,2\n"), ["2027-05-28T00:00", "2027-05-29T00:00"]);
});

test("dates in digits never leave a table with the time of arrival, even beside a time that looks like a count", async () => {
  const text = "n,Date,Time\n1,20260514,235930\n2,20260515,000030\n";
  for (const table of [text, "Date,Time,n\n140526,0800,1\n", "Datum,n\n14052026,1\n", "time,epoch,n\n5,1778745600,1\n"])
    await assert.rejects(decode(table), refusal(/may hold dates in digits: set "fields.time"/));
  await assert.rejects(decode("Year,Day,Time,n\n2026,134,800,1\n"), refusal(/"Year", "Day" are parts of a date/));
  const input = { fields: { time: "{Date} {Time}" }, timeFormat: "%Y%m%d %H%M%S" };
  assert.deepEqual(await timesIn(text, input), ["2026-05-14T23:59", "2026-05-15T00:00"]);
  assert.deepEqual(await values(text, input), [{ n: 1 }, { n: 2 }]);
  assert.deepEqual((await values(text, { fields: { time: false } }))[0], { n: 1, Date: 20260514, Time: 235930 });
  assert.deepEqual(await values("time,data\n123456,20260514\n"), [{ time: 123456, data: 20260514 }]);
});

test("a clock that is written as one number may lack its leading zeros", async () => {
  const read = (clocks, timeFormat) =>
    timesIn(`Year,Day,Clock,n\n${clocks.map((clock) => `2026,134,${clock},1\n`).join("")}`, {
      fields: { time: "{Year} {Day} {Clock}" },
      timeFormat,
    });
  const wanted = ["00:00", "00:15", "01:30", "01:30", "13:05"].map((clock) => `2026-05-14T${clock}`);
  assert.deepEqual(await read([0, 15, 130, "0130", 1305], "%Y %j %H%M"), wanted);
  assert.deepEqual(await read([5, 1500, 13000, "013000", 130500], "%Y %j %H%M%S"), wanted);
  assert.deepEqual(await read(["130500250"], "%Y %j %H%M%S%f"), ["2026-05-14T13:05"]);
  await assert.rejects(read([175], "%Y %j %H%M"), refusal(/unreadable or impossible/));
});

test("cells are numbers as loggers print them, and ids stay text", async () => {
  const cells = ['"1,234.5"', "+21.5", "-007.5", "-1.#IND", "12E45678", "123456E7", "1E5", "+4412345678", "12"];
  const [row] = await values(`${cells.map((_, index) => `c${index}`)}\n${cells}\n`, { keepText: ["C8"] });
  assert.deepEqual(Object.values(row), [1234.5, 21.5, -7.5, null, "12E45678", "123456E7", 1e5, "+4412345678", "12"]);
});

test("aligned columns may have blanks in their headings and times, and a missing cell is never guessed at", async () => {
  const text =
    "Timestamp          Air temp  Wind\n2026-05-14 8:00 PM   12.5    3.0\n2026-05-14 9:00 PM   12.7    4.5\n";
  const input = { delimiter: "spaces" };
  assert.deepEqual(await values(text, input), [
    { "Air temp": 12.5, Wind: 3 },
    { "Air temp": 12.7, Wind: 4.5 },
  ]);
  assert.deepEqual(await timesIn("time a\n2026-05-14 08:00 1\n", input), ["2026-05-14T08:00"]);
  await assert.rejects(
    decode(`${text}2026-05-14 10:00 PM          4.5\n`, input),
    refusal(/line 4: the row has 2 cells/),
  );
});

test("nothing of a file is stored if a late line shows that it was misunderstood", async () => {
  const rows = "2026-05-14 08:00,1\n".repeat(30_000);
  await assert.rejects(
    streamed(`time,temp\n${rows}time,humidity\n${rows}`, {}, 2 ** 18),
    refusal(/line 30002: another table/),
  );
  await assert.rejects(
    streamed("time,a\n2026-05-14,1\n2026-05-15,1,2\n2026-05-16,1,2\n", {}, 17),
    refusal(/2 of its 3 rows/),
  );
});

function workbook(sheets, more = {}) {
  const names = Object.keys(sheets);
  const cell = (value, place) => `<c r="${place}"${typeof value === "string" ? ` t="str"` : ""}><v>${value}</v></c>`;
  const row = ([number, cells]) =>
    `<row r="${number}">${Object.entries(cells)
      .map(([letter, value]) => cell(value, letter + number))
      .join("")}</row>`;
  const type = "http://schemas.openxmlformats.org/officeDocument/2006/relationships/worksheet";
  const parts = {
    ...more,
    "xl/workbook.xml": `<workbook><sheets>${names.map((name) => `<sheet name="${name}" r:id="${name}"/>`).join("")}</sheets></workbook>`,
    "xl/_rels/workbook.xml.rels": `<Relationships>${names.map((name) => `<Relationship Id="${name}" Type="${type}" Target="worksheets/${name}.xml"/>`).join("")}</Relationships>`,
  };
  for (const name of names)
    parts[`xl/worksheets/${name}.xml`] =
      `<worksheet><sheetData>${Object.entries(sheets[name]).map(row).join("")}</sheetData></worksheet>`;
  return zipSync(Object.fromEntries(Object.entries(parts).map(([name, xml]) => [name, strToU8(xml)])));
}

test("a workbook is read as its sheet would be, and none of its other sheets is dropped unasked", {
  timeout: 120_000,
}, async () => {
  const table = {
    1: { A: "Title" },
    3: { A: "time", B: "n", C: "note" },
    4: { A: "2026-05-14 08:00", B: 1.234, C: 'a;"b"' },
  };
  const read = async (sheets, input = {}) => (await streamed(workbook(sheets), input, 2 ** 18)).map(valuesOf);
  const wanted = [{ n: 1.234, note: 'a;"b"' }];
  assert.deepEqual(await read({ Data: table, Empty: {} }, { headerLine: 3, delimiter: ";", decimalMark: "," }), wanted);
  await assert.rejects(read({ Data: table, More: table }), refusal(/"Data", "More": name one in "sheet"/));
  assert.deepEqual(await read({ Notes: { 1: { A: "x" } }, Data: table }, { sheet: "Data" }), wanted);
  const link = {
    "xl/externalLinks/externalLink1.xml": '<sheetData><row r="80000"><cell r="Z80000"/></row></sheetData>',
  };
  assert.deepEqual((await streamed(workbook({ Data: table }, link), {}, 2 ** 18)).map(valuesOf), wanted);
  await assert.rejects(read({ Data: { 1: { A: 1 }, 1000000: { XFD: 1 } } }), refusal(/limit is 2000000 cells/));
  await assert.rejects(read({ Data: { 1: { A: "x".repeat(2 ** 24) } } }), refusal(/limit is 16 MiB/));
});

test("a long sheet is read in stretches, and keeps its rows' places and widths", { timeout: 120_000 }, async () => {
  const rows = Array.from({ length: 30_000 }, (_, n) => ({ A: n, B: `Ω${n}`, ...(n === 29_000 && { C: 1 }) }));
  const table = { 1: { A: "n", B: "note", C: "rare" }, ...Object.fromEntries(rows.map((row, n) => [n + 2, row])) };
  const sheets = { Other: { 1: { A: "x" }, 200000: { A: "y" } }, Data: { ...table, 250000: { A: 1, B: "far" } } };
  const found = await streamed(workbook(sheets), { sheet: "Data" }, 2 ** 22);
  const wanted = rows.map(({ A, B, C }) => ({ n: A, note: B, ...(C && { rare: C }) }));
  assert.deepEqual(found.map(valuesOf), [...wanted, { n: 1, note: "far" }]);
  const csv = Buffer.from(
    await sheetAsCsv({ bytes: workbook(sheets), sheet: "Data", delimiter: ",", decimalMark: "." }),
  );
  const lines = csv.toString().split("\n");
  assert.deepEqual([lines.length, lines[1], lines[200_000], lines[249_999]], [250_001, "0,Ω0,", ",,", "1,far,"]);
  const late = { Data: table, Late: { 1: { A: "" }, 200000: { A: "y" } } };
  await assert.rejects(streamed(workbook(late), {}, 2 ** 22), refusal(/"Data", "Late": name one in "sheet"/));
});
