import assert from "node:assert/strict";
import { appendFileSync, readdirSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { parseJson } from "../../src/event/json.ts";
import { scratchFolder, until } from "../support/basics.ts";
import { fromPublicEvent, sinkContract } from "./contract.ts";
import { directSink, withClockAhead } from "./direct.ts";
import { numbered, range, SLOW, startRig } from "./rig.ts";

function archive() {
  const folder = scratchFolder();
  const path = join(folder.path, "one/two/archive");
  const files = () =>
    readdirSync(folder.path, { recursive: true })
      .filter((name) => name.endsWith(".jsonl"))
      .map((name) => join(folder.path, name))
      .sort();
  const lines = () => files().flatMap((file) => readFileSync(file, "utf8").match(/.*\n|.+/g) ?? []);
  const read = () => lines().map((line) => fromPublicEvent(parseJson(line)));
  return {
    ...folder,
    path,
    files,
    read,
    seqs: () => read().map(({ values }) => values.seq),
    sink: (more = {}) => ({ type: "file", path, ...more }),
    // An outage is a file where the folder should be.
    stop() {
      renameSync(path, `${path}.away`);
      writeFileSync(path, "");
    },
    start() {
      rmSync(path);
      renameSync(`${path}.away`, path);
    },
  };
}

sinkContract("file", {
  repeatsNothing: false,
  open: archive,
  lacks: {
    refusingAll: "a folder that takes nothing is an outage",
    link: "a file has no link",
    password: "a file has no password",
    refusals: "a file takes every event",
  },
});

test("a torn last line is cut off, at the next write and at the next start", SLOW, async () => {
  using place = archive();
  const tear = () => appendFileSync(place.files().at(-1), `{"eventId":"${"x".repeat(100_000)}`);
  await using rig = await startRig(place.sink());
  for (const seq of [0, 1]) {
    await rig.send({ seq });
    await rig.drained();
    tear();
  }
  await rig.restart("SIGKILL");
  await rig.send({ seq: 2 });
  await rig.drained();
  assert.deepEqual(place.seqs(), [0, 1, 2]);
});

test("files rotate by size and by age, and one that is taken away is replaced", SLOW, async () => {
  using place = archive();
  await using sink = await directSink(place.sink({ rotate: { maxBytes: "2KB", maxAge: "1s" } }));
  await sink.store([...numbered(0, 50), { seq: 50, long: "x".repeat(3000) }, { seq: 51 }]);
  const oversized = place.files().filter((file) => statSync(file).size > 2000);
  assert.deepEqual(
    oversized.map((file) => JSON.parse(readFileSync(file, "utf8")).attrs.seq.value),
    [50],
  );
  const count = place.files().length;
  await sleep(1050);
  await sink.store([{ seq: 52 }]);
  assert.equal(place.files().length, count + 1);
  rmSync(place.files().at(-1));
  await sink.store([{ seq: 53 }]);
  assert.deepEqual(place.seqs(), [...range(0, 52), 53]);
});

test("retention keeps the newest events within maxBytes, and leaves other files alone", SLOW, async () => {
  using place = archive();
  for (const first of [0, 200]) {
    await using sink = await directSink(place.sink({ retention: { maxBytes: "20KB" } }));
    await sink.store(numbered(first, 200));
    appendFileSync(join(place.path, "notes.txt"), "mine");
  }
  const bytes = place.files().reduce((sum, file) => sum + statSync(file).size, 0);
  assert.ok(bytes > 10_000 && bytes <= 20_000, `${bytes}`);
  const seqs = place.seqs();
  assert.deepEqual(seqs, range(400 - seqs.length, seqs.length));
  assert.equal(readFileSync(join(place.path, "notes.txt"), "utf8"), "minemine");
});

test("a clock step expires no file, while running time does", SLOW, async () => {
  using place = archive();
  const keeping = (maxAge: string) => directSink(place.sink({ retention: { maxAge } }));
  {
    await using sink = await keeping("1h");
    await sink.store(numbered(0, 3));
    await withClockAhead(() => sink.maintain());
  }
  await withClockAhead(async () => {
    await using sink = await keeping("1h");
    await sink.maintain();
  });
  assert.deepEqual(place.seqs(), [0, 1, 2]);
  await using sink = await keeping("1s");
  await until("the file to expire", () => sink.maintain().then(() => place.files().length === 0));
  await sink.store([{ seq: 3 }]);
  assert.deepEqual(place.seqs(), [3]);
});

test("no name leads out of the folder, and different names get different subfolders", SLOW, async () => {
  using place = archive();
  await using sink = await directSink(place.sink({ dataModel: "by-entity" }));
  const names = [
    "..",
    ".",
    "",
    "../../x",
    "/abs",
    "a/b",
    "a_b",
    "a\\b",
    "a\0b",
    "\ud800",
    "é".repeat(300),
    "-rf",
    "50%25",
  ];
  for (const name of names) await sink.store([{ seq: 1 }], { service: name, entityId: name });
  const folders = place.files().map((file) => relative(place.path, dirname(file)));
  assert.equal(new Set(folders).size, names.length);
  for (const folder of folders) assert.match(folder, /^([^./-][^/]*)\/\1$/);
  assert.ok(folders.includes("a_b/a_b") && folders.includes("50%25/50%25"));
});
