import assert from "node:assert/strict";
import * as fs from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { archived, archivedAtLeast, archiveSink, deadLetters, dropFile, SLOW } from "../formats/live.ts";
import { valuesOf } from "../formats/support.ts";
import { until } from "../support/basics.ts";
import { TestGateway } from "../support/gateway.ts";

const configWith = (source = {}, rest = {}) => ({
  sources: { files: { type: "spool", path: "in", minAge: 0, poll: { max: "50ms" }, ...source } },
  sinks: { archive: archiveSink() },
  ...rest,
});
const at = (gateway, name) => join(gateway.folder.path, name);
const gone = (path) => until(`${path} to go`, () => !fs.existsSync(path), 120_000);
const numbersIn = (events) => events.map(({ attrs }) => attrs.n.value);
const upTo = (count) => Array.from({ length: count }, (_, index) => index);
const rows = (numbers) => numbers.map((n) => `${1_781_078_400 + n},${n}\n`).join("");

function age(path, seconds) {
  const time = Date.now() / 1000 - seconds;
  fs.utimesSync(path, time, time);
  return path;
}

for (const order of ["oldest", "youngest", "random"]) {
  test(`the order "${order}" decides which files go first, across folders and commits`, SLOW, async () => {
    await using gateway = await TestGateway.prepare(configWith({ order }));
    const numbers = upTo(1200);
    for (const n of numbers)
      age(dropFile(gateway, `in/${n % 3}/${(n * 7919) % 1201}.json`, `{"n":${n}}`), 1e5 - n * 60);
    await gateway.start();
    const seen = numbersIn(await archivedAtLeast(gateway, numbers.length));
    assert.deepEqual(
      seen.toSorted((a, b) => a - b),
      numbers,
    );
    if (order === "random") assert.notDeepEqual(seen, numbers);
    else assert.deepEqual(seen, order === "oldest" ? numbers : numbers.toReversed());
    await until("the files to go", () => fs.globSync(at(gateway, "in/*/*")).length === 0);
  });
}

test("young, temporary, ignored and half-written files wait, while the others are taken", SLOW, async () => {
  const inputs = [{ match: "*.md", ignore: true }, { match: "{entityId}.*" }];
  await using gateway = await TestGateway.prepare(configWith({ minAge: "1h", inputs }));
  const old = (name, text, hours = 2) => age(dropFile(gateway, `in/${name}`, text), hours * 3600);
  const waiting = [
    old("young.json", '{"n":-1}', 0),
    ...["a.json.PART", ".b.json", "~$c.json", ".sync/d.json", "e.md"].map((name) => old(name, '{"n":-1}', 9)),
    old("half.jsonl", '{"n":1}\n{"n":2'),
    old("half.csv", "ts,n\n1781078400,3"),
    old("half.json", '{\n"n":'),
    old("empty.json", ""),
  ];
  fs.symlinkSync(gateway.configPath, at(gateway, "in/link.json"));
  old("whole.json", '{"n":0}', 1.5);
  await gateway.start();
  await gone(at(gateway, "in/whole.json"));
  assert.deepEqual(numbersIn(await archivedAtLeast(gateway, 1)), [0]);
  assert.deepEqual(waiting.filter(fs.existsSync), waiting);
  assert.match(gateway.log, /"link.json" is skipped: it is not an ordinary file/);

  fs.appendFileSync(at(gateway, "in/half.jsonl"), "5}\n");
  await gone(age(at(gateway, "in/half.jsonl"), 7200));
  await gone(age(at(gateway, "in/half.csv"), 6 * 3600));
  assert.deepEqual(numbersIn(await archivedAtLeast(gateway, 4)), [0, 1, 25, 3]);
  assert.deepEqual(await deadLetters(gateway), []);
});

test("a file that a process has open for writing waits, however long its writer pauses", SLOW, async () => {
  await using gateway = await TestGateway.prepare(configWith());
  const path = dropFile(gateway, "in/open.csv", "");
  const descriptor = fs.openSync(path, "a");
  fs.writeSync(descriptor, "ts,n\n1781078400,12");
  age(path, 3600);
  await gateway.start();
  await until("the report", () => /"open.csv" waits, since process \d+ has it open/.test(gateway.log));
  fs.writeSync(descriptor, "34.6\n");
  fs.closeSync(descriptor);
  await gone(path);
  assert.deepEqual(numbersIn(await archivedAtLeast(gateway, 1)), [1234.6]);
});

test("a file with no last line end is kept, and a last number that looks cut off is not stored", SLOW, async () => {
  await using gateway = await TestGateway.start(configWith());
  const files = {
    "whole.csv": "ts,n\n1781078400,1.5\n1781078401,2",
    "cut.csv": "ts,n\n1781078400,1234.5\n1781078401,12",
  };
  for (const [name, text] of Object.entries(files)) {
    await gone(dropFile(gateway, `in/${name}`, text));
    assert.equal(fs.readFileSync(at(gateway, `in/.kept/${name}`), "utf8"), text);
  }
  assert.deepEqual(numbersIn(await archivedAtLeast(gateway, 3)), [1.5, 2, 1234.5]);
  assert.match((await deadLetters(gateway))[0].reason, /^line 3: the file ends in "12"/);
});

test("only the latest thousand files with no last line end are kept", SLOW, async () => {
  await using gateway = await TestGateway.prepare(configWith({ readers: 1 }));
  for (const n of upTo(1100)) dropFile(gateway, `in/${n}.csv`, `ts,n\n1781078400,${n}`);
  await gateway.start();
  await archivedAtLeast(gateway, 1100);
  const count = (folder) => fs.readdirSync(at(gateway, folder)).length;
  await until("the oldest to go", () => count("in") === 1 && count("in/.kept") === 1000);
});

test("a file dated in the future is taken once it has been seen to rest", SLOW, async () => {
  await using gateway = await TestGateway.prepare(configWith({ minAge: "100ms" }));
  age(dropFile(gateway, "in/a.json", '{"n":1}'), -1e8);
  await gateway.start();
  assert.deepEqual(numbersIn(await archivedAtLeast(gateway, 1)), [1]);
});

test("a reused name is a new file, and no finished file is overwritten", SLOW, async () => {
  await using gateway = await TestGateway.start(configWith({ donePath: "in/done" }));
  for (const n of [1, 2, 2]) {
    fs.writeFileSync(at(gateway, "next"), `{"n":${n}}\n`);
    fs.utimesSync(at(gateway, "next"), 1e9, 1e9);
    fs.renameSync(at(gateway, "next"), at(gateway, "in/export.jsonl"));
    await gone(at(gateway, "in/export.jsonl"));
  }
  assert.deepEqual(numbersIn(await archivedAtLeast(gateway, 3)), [1, 2, 2]);
  assert.equal(fs.readdirSync(at(gateway, "in/done")).length, 3);
});

test("an unreadable file is moved aside with its reason, and its dead letter can be replayed", SLOW, async () => {
  await using gateway = await TestGateway.start(configWith({ inputs: [{ match: "{entityId}.csv*" }] }));
  const cutOff = gzipSync(`ts,n\n${rows(upTo(200_000))}`).subarray(0, -100);
  const files = {
    "sub/dates.csv": ["time,n\n03/04/2026,1\n", /line 2: .*"dateOrder"/],
    "notes.txt": ["hello", /no input matches/],
    "large.csv.gz": [cutOff, /gzip data is truncated/],
    [`${"é".repeat(124)}.csv`]: ["PK\x03\x04", /zip/],
  };
  for (const [name, [content]] of Object.entries(files)) await gone(dropFile(gateway, `in/${name}`, content));
  const letters = await deadLetters(gateway);
  for (const [index, [name, [content, reason]]] of Object.entries(files).entries()) {
    assert.match(letters[index].reason, reason);
    if (name.length > 100) continue;
    assert.deepEqual(fs.readFileSync(at(gateway, `in/failed/${name}`)), Buffer.from(content));
    assert.match(fs.readFileSync(at(gateway, `in/failed/${name}.reason.txt`), "utf8"), reason);
  }
  assert.equal((await gateway.status()).accepted, 0);

  await gateway.stop();
  gateway.configure(configWith({ inputs: [{ match: "{entityId}.csv*", dateOrder: "mdy" }] }));
  await gateway.start();
  assert.match((await gateway.command("dead-letters", "replay")).stdout, /replayed 1, and kept 3[\s\S]*move it back/);
  assert.equal((await archivedAtLeast(gateway, 1))[0].time, "2026-03-04T00:00:00.000Z");
});

test("a bad line is a dead letter with its number, and replays as it would have read in its file", SLOW, async () => {
  const inputs = [{ match: "*.txt", fields: { entityId: "id" } }];
  await using gateway = await TestGateway.start(configWith({ inputs }));
  const text = 'Report\ntime;id;n\n;;[kWh]\n03/04/2026;;1.250\n03/04/2026;a;"open\n04/04/2026;a;2\n13/04/2026;a;2,5\n';
  await gone(dropFile(gateway, "in/meters.txt", text));
  assert.deepEqual(numbersIn(await archivedAtLeast(gateway, 2)), [2, 2.5]);
  const reasons = (await deadLetters(gateway)).map(({ reason }) => reason);
  assert.match(reasons.join("\n"), /^line 4: no entity id.*\nline 5: a quoted cell is not closed$/);

  await gateway.stop();
  gateway.configure(configWith({ inputs: [{ match: "*.txt", entityId: "spare" }] }));
  await gateway.start();
  await gateway.command("dead-letters", "replay");
  const { time, attrs } = (await archivedAtLeast(gateway, 3))[2];
  assert.equal(time, "2026-04-03T00:00:00.000Z");
  assert.deepEqual(attrs, { n: { value: 1250, metadata: { unitCode: { value: "kWh" } } } });
});

/** Starts on a large file with a channel too small for it and no sink, so that the gateway is stuck in mid-file. */
async function stuckInMidFile(content) {
  const stuck = { channel: { maxBytes: "1MB" }, sinks: { archive: { type: "file", path: "cygnet.json/blocked" } } };
  const gateway = await TestGateway.prepare(configWith({}, stuck));
  const path = dropFile(gateway, "in/big.csv", content);
  await gateway.start();
  await until("the channel to fill", () => /channel is full/.test(gateway.log));
  const { accepted } = await gateway.status();
  await gateway.stop("SIGKILL");
  gateway.configure(configWith());
  return Object.assign(gateway, { path, accepted });
}

const noisyRows = (numbers) => numbers.map((n) => `${1_781_078_400 + n},${n},${crypto.randomUUID()}\n`).join("");
const ROWS = 40_000;

test("a file that grew while the gateway was down goes on where it was", SLOW, async () => {
  await using gateway = await stuckInMidFile(`ts,n,noise\n${noisyRows(upTo(ROWS))}`);
  assert.ok(gateway.accepted > 0 && gateway.accepted < ROWS, `stuck at ${gateway.accepted}`);
  fs.appendFileSync(gateway.path, noisyRows([ROWS]));
  await gateway.start();
  await gone(gateway.path);
  assert.deepEqual(numbersIn(await archivedAtLeast(gateway, ROWS)), upTo(ROWS + 1));
});

test("a half-read file that was rewritten in place is read from its start", SLOW, async () => {
  await using gateway = await stuckInMidFile(`ts,n,noise\n${noisyRows(upTo(ROWS))}`);
  const { mtime } = fs.statSync(gateway.path);
  fs.writeFileSync(gateway.path, `ts,n,noise\n${noisyRows(upTo(ROWS))}`);
  fs.utimesSync(gateway.path, mtime, mtime);
  await gateway.start();
  await gone(gateway.path);
  assert.deepEqual(numbersIn(await archivedAtLeast(gateway, ROWS)), [...upTo(gateway.accepted), ...upTo(ROWS)]);
});

test("kills in mid-file and among small files neither lose nor repeat a line", SLOW, async () => {
  const [lines, smallFiles] = [60_000, 3000];
  await using gateway = await TestGateway.prepare(configWith());
  const csv = `ts,n\n${rows(upTo(lines / 2))}broken\n${rows(upTo(lines).slice(lines / 2))}`;
  age(dropFile(gateway, "in/plain.csv", csv), 2e4);
  age(dropFile(gateway, "in/packed.csv.gz", gzipSync(csv)), 1e4);
  for (const n of upTo(smallFiles)) age(dropFile(gateway, `in/small.${n}.json`, `{"n":${n}}`), smallFiles - n);
  const total = 2 * lines + smallFiles;
  const killedAt = [];
  for (const threshold of [1, lines / 2, lines + 1, 2 * lines + 1]) {
    await gateway.start();
    const passed = async () => [(await gateway.status()).accepted].find((accepted) => accepted >= threshold);
    killedAt.push(await until("progress", passed, 120_000));
    await gateway.stop("SIGKILL");
  }
  assert.ok(killedAt[0] < total, "the first kill came too late to test anything");
  await gateway.start();
  await until("the files to go", () => fs.readdirSync(at(gateway, "in")).length === 0, 120_000);
  await gateway.drained("archive", 120_000);
  // The file sink may itself repeat a batch after a kill, with the same ids.
  const events = [...new Map(archived(gateway).map((event) => [event.eventId, event])).values()];
  const byEntity = Object.groupBy(events, ({ entityId }) => entityId);
  assert.deepEqual(numbersIn(byEntity.plain), upTo(lines));
  assert.deepEqual(numbersIn(byEntity.packed), upTo(lines));
  assert.deepEqual(numbersIn(byEntity.small), upTo(smallFiles));
  assert.equal((await deadLetters(gateway)).length, 2);
});

test("the marks of finished files don't clog the smallest channel", SLOW, async () => {
  await using gateway = await TestGateway.prepare(configWith({}, { channel: { maxBytes: "1MB" } }));
  const folder = upTo(6).map((level) => String(level).repeat(200));
  for (const n of upTo(2000)) age(dropFile(gateway, `in/${folder.join("/")}/${n}.json`, `{"n":${n}}`), 1e5 - n);
  await gateway.start();
  assert.deepEqual(numbersIn(await archivedAtLeast(gateway, 2000)), upTo(2000));
});

test("a file that can't be moved is reported, and not read again after a restart", SLOW, async () => {
  await using gateway = await TestGateway.prepare(configWith({ donePath: "blocker/done" }), { blocker: "" });
  const path = dropFile(gateway, "in/a.json", '{"n":1}');
  await gateway.start();
  await until("the problem", () => /cannot take "a.json" out of the spool/.test(gateway.log));
  await gateway.stop("SIGKILL");
  fs.rmSync(at(gateway, "blocker"));
  await gateway.start();
  await gone(path);
  assert.equal((await gateway.status()).accepted, 1);
  assert.deepEqual(valuesOf((await archivedAtLeast(gateway, 1))[0]), { n: 1 });
});

test("a spool folder that goes away makes the gateway not ready, until it is back", SLOW, async () => {
  await using gateway = await TestGateway.start(configWith());
  fs.rmdirSync(at(gateway, "in"));
  await until("not ready", async () => (await gateway.admin("/readyz")).status === 503);
  await gone(dropFile(gateway, "in/a.json", '{"n":1}'));
  assert.equal((await gateway.admin("/readyz")).status, 200);
  assert.equal((await gateway.stop()).code, 0);
});

test("a spool folder that holds the configuration is refused", SLOW, async () => {
  await assert.rejects(TestGateway.start(configWith({ path: "." })), /holds the configuration/);
});
