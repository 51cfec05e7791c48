import assert from "node:assert/strict";
import { existsSync, readFileSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import Database from "libsql";
import { openChannelFile } from "../../src/channel/file.ts";
import { seededRandom } from "../support/basics.ts";
import { Rig, range } from "./rig.ts";

const PAGE = 4096;

/** A stopped gateway with a backlog. The readings are too large to be merged, so each has its own segment. */
async function withBacklog(count: number, signal: NodeJS.Signals = "SIGTERM", noiseBytes = 50_000) {
  const rig = await Rig.start();
  await rig.postAll(range(1, count), noiseBytes);
  await rig.gateway.stop(signal);
  return rig;
}

function change(path: string, edit: (bytes: Buffer) => unknown) {
  const bytes = readFileSync(path);
  edit(bytes);
  writeFileSync(path, bytes);
  return bytes;
}

function execute(path: string, sql: string) {
  const db = new Database(path);
  db.exec(sql);
  db.close();
}

const setAside = (rig: Rig) => rig.files().filter(({ name }) => name.includes(".damaged-") && !name.endsWith("-wal"));
const damageOf = async (rig: Rig) => (await rig.gateway.status()).channel.damage;

test("a segment that fails its checksum is found by verify, set aside and counted, and the rest flows", async () => {
  await using rig = await withBacklog(5);
  assert.match((await rig.gateway.command("channel", "verify")).stdout, /^ok: checked 5 segments with 5 events/);
  execute(rig.channelPath, "UPDATE segments SET data = CAST(substr(data, 2) AS BLOB) WHERE id = 3");
  const verified = await rig.gateway.command("channel", "verify");
  assert.equal(verified.code, 1);
  assert.match(verified.stdout, /segment 3 with 1 events fails its checksum/);

  await rig.gateway.start();
  assert.deepEqual(await rig.deliver(), [1, 2, 4, 5]);
  const { channel, sinks } = await rig.gateway.status();
  assert.deepEqual([channel.damage.segments, channel.damage.events, sinks.cloud.dropped], [1, 1, 1]);
  assert.deepEqual(
    setAside(rig).map(({ name }) => name),
    ["channel.db.damaged-segment-3"],
  );
  assert.match(rig.gateway.log, /error.*segment 3.*checksum/);
});

test("a file of zeros is set aside unchanged, and the gateway comes up and says so", async () => {
  await using rig = await withBacklog(2);
  const zeros = change(rig.channelPath, (bytes) => bytes.fill(0));
  const verified = await rig.gateway.command("channel", "verify");
  assert.deepEqual([verified.code, setAside(rig)], [1, []]);

  await rig.gateway.start();
  assert.match((await damageOf(rig)).reports[0].text, /damaged.*set aside as channel\.db\.damaged-/);
  assert.match(rig.gateway.log, /error.*damaged/);
  assert.deepEqual(readFileSync(setAside(rig)[0].path), zeros);
  await rig.postAll([3]);
  assert.deepEqual(await rig.deliver(), [3]);
});

/** Like `withBacklog`, in a file with the pages of the latest release. */
async function withLargePages(count: number) {
  const rig = await withBacklog(0);
  rmSync(rig.channelPath);
  openChannelFile(rig.channelPath, { pageBytes: PAGE }).close();
  await rig.gateway.start();
  await rig.postAll(range(1, count), 50_000);
  await rig.gateway.stop();
  return rig;
}

// Among large pages, 3 to 5 are the roots of the counters, the segments and the holds. Among small ones, 4 to 6 are.
for (const [part, open, pageBytes, first, last = first] of [
  ["first page", withLargePages, PAGE, 1],
  ["first two pages", withLargePages, PAGE, 1, 2],
  ["counters", withLargePages, PAGE, 3],
  ["lists of what sinks need", withLargePages, PAGE, 5],
  ["first four pages", withBacklog, 1024, 1, 4],
  ["counters", withBacklog, 1024, 4],
  ["lists of what sinks need", withBacklog, 1024, 6],
  ["tables' definitions", withBacklog, 1024, 10, 11],
] as const) {
  test(`every event is recovered from a file with pages of ${pageBytes} bytes that lost its ${part}`, async () => {
    await using rig = await open(8);
    change(rig.channelPath, (bytes) => bytes.fill(0, (first - 1) * pageBytes, last * pageBytes));
    await rig.gateway.start();
    assert.deepEqual(await rig.deliver(), range(1, 8));
    assert.match((await damageOf(rig)).reports[0].text, /8 segments were recovered/);
    assert.equal(setAside(rig).length, 1);
  });
}

test("the front of a file that was cut short is recovered, and the rest is counted", async () => {
  await using rig = await withBacklog(10);
  truncateSync(rig.channelPath, 80 * PAGE);
  await rig.gateway.start();
  const delivered = await rig.deliver();
  assert.ok(delivered.length >= 3);
  assert.deepEqual(delivered, range(1, delivered.length));
  assert.equal((await damageOf(rig)).events, 10 - delivered.length);
});

test("a truncated WAL gives back what is before the cut, and status counts what is missing", async () => {
  await using rig = await withBacklog(20, "SIGKILL", 10);
  const wal = `${rig.channelPath}-wal`;
  truncateSync(wal, Math.floor(readFileSync(wal).length / 2));
  await rig.gateway.start();
  const delivered = await rig.deliver();
  assert.ok(delivered.length > 0 && delivered.length < 20);
  assert.deepEqual(delivered, range(1, delivered.length));
  const damage = await damageOf(rig);
  assert.equal(damage.events, 20 - delivered.length);
  assert.match(damage.reports[0].text, /WAL was truncated/);
});

test("a kill is no damage, and the backlog is delivered with no new traffic", async () => {
  await using rig = await withBacklog(20, "SIGKILL", 10);
  await rig.gateway.start();
  assert.deepEqual(await rig.deliver(), range(1, 20));
  assert.equal(await damageOf(rig), undefined);
});

test("after random damage the gateway comes up, accepts, and hides no loss", async () => {
  await using rig = await withBacklog(60, "SIGTERM", 900);
  const sound = readFileSync(rig.channelPath);
  for (const seed of range(1, Number(process.env.DAMAGE_SEEDS ?? 12))) {
    const random = seededRandom(seed);
    const upTo = (limit: number) => Math.floor(random() * limit);
    const bytes = Buffer.from(sound);
    // Half the blows land where a page keeps its bookkeeping, or in the first tables.
    const start =
      upTo(seed % 2 ? bytes.length / PAGE : 8) * PAGE + [0, upTo(200), upTo(PAGE), PAGE - upTo(300)][upTo(4)];
    for (const offset of range(start, start + [0, 20, 5000][upTo(3)])) bytes[offset] = upTo(256);
    rig.channelPath = `${rig.gateway.folder.path}/seed${seed}.db`;
    writeFileSync(rig.channelPath, bytes);
    rig.configure({ path: rig.channelPath, maxBytes: "5MB" });
    rig.events.cloud = [];
    try {
      await rig.gateway.start();
      await rig.postAll([61]);
      const delivered = await rig.deliver();
      assert.equal(delivered.at(-1), 61);
      assert.deepEqual(
        delivered,
        range(1, 61).filter((number) => delivered.includes(number)),
      );
      assert.ok(delivered.length === 61 || (await damageOf(rig)), "a loss shows in status");
    } catch (cause) {
      throw new Error(`seed ${seed}: ${cause.message}\n${rig.gateway.log}`, { cause });
    }
    await rig.gateway.stop("SIGKILL");
  }
});

for (const [what, sql, message] of [
  ["a newer format", "PRAGMA user_version = 99", /format version 99.*newer cygnet/],
  ["another program's database", "PRAGMA user_version = 0; PRAGMA application_id = 0", /something else/],
] as const) {
  test(`${what} is refused untouched`, async () => {
    await using rig = await withBacklog(1);
    execute(rig.channelPath, sql);
    const before = readFileSync(rig.channelPath);
    const { code, stderr } = await rig.gateway.command("run");
    assert.equal(code, 1);
    assert.match(stderr, message);
    assert.deepEqual(readFileSync(rig.channelPath), before);
    assert.deepEqual([setAside(rig), existsSync(`${rig.channelPath}-wal`)], [[], false]);
  });
}
