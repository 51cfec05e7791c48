import assert from "node:assert/strict";
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import Database from "libsql";
import { Rig as ChannelRig, noise, range } from "../channel/rig.ts";
import { until } from "../support/basics.ts";
import { expectedOf, ROLLUPS, RULES, resultOf, samplesOf } from "./batch.ts";
import { prepare, sendAcrossKills, valuesOf } from "./live.ts";

const SLOW = { timeout: 300_000 };
const START_MS = Date.UTC(2025, 5, 1);

test("across SIGKILLs, dedupe and rollups equal a batch computation of the same input", SLOW, async () => {
  await using rig = await prepare(
    { rules: "r.json", rollups: ROLLUPS },
    { "r.json": JSON.stringify({ rules: RULES }) },
  );
  const { gateway, stored } = rig;
  await gateway.start();
  const inputs = Array.from({ length: 8 }, (_, index) => samplesOf(`dev${index}`, 300, index));
  await sendAcrossKills(rig, inputs, ({ seq, level, seconds }) => ({
    seq,
    level,
    time: new Date(START_MS + seconds * 1000),
  }));

  const [raw, cloud] = [await stored("raw"), await stored("cloud")];
  const expected = inputs.map(expectedOf);
  for (const [index, { stored: seqs, results }] of expected.entries()) {
    const own = (events) => events.filter(({ entityId }) => entityId === `dev${index}`);
    assert.deepEqual(
      own(raw).map((event) => valuesOf(event).seq),
      seqs,
    );
    const startOf = ({ time }) => (Date.parse(time) - START_MS) / 1000;
    assert.deepEqual(
      own(cloud).map((event) => resultOf(startOf(event), valuesOf(event))),
      results,
    );
  }
  const { accepted, filtered, processing } = await gateway.status();
  const late = expected.reduce((sum, each) => sum + each.late, 0);
  assert.ok(late > 50 && filtered > 50);
  assert.deepEqual(processing.rollups.minutely, { results: cloud.length, partial: 0, late });
  assert.deepEqual([accepted, filtered], [filtered + raw.length + cloud.length, processing.duplicates]);
});

test("with no sink for the readings, only their rollup leaves, once the device falls silent", SLOW, async () => {
  const sinks = { cloud: { type: "file", path: "cloud", routedOnly: true, batch: { timeout: "20ms" } } };
  const rollups = { r: { window: "1h", closeAfter: "100ms", functions: ["avg"], to: ["cloud"] } };
  await using rig = await prepare({ sinks, rollups }, {});
  await rig.gateway.start();
  await rig.post(
    "dev1",
    [1, 2].map((n) => ({ n, time: "2025-06-01T10:30:00Z" })),
  );
  await until("the result", async () => (await rig.gateway.status()).sinks.cloud.delivered === 1);
  assert.deepEqual((await rig.stored("cloud")).map(valuesOf), [{ n_avg: 1.5, partial: false }]);
  assert.equal((await rig.gateway.status()).filtered, 2);
});

test("an enrich file is followed, and its last good rows outlast damage, removal and a restart", SLOW, async () => {
  const enrich = { sites: { file: "sites.csv", refresh: "100ms" } };
  await using rig = await prepare({ enrich }, { "sites.csv": "entityId,site,n\ndev1,north,9\n" });
  const { gateway, post, stored } = rig;
  const path = join(gateway.folder.path, "sites.csv");
  await gateway.start();
  await post("dev1", { n: 1 });
  await post("dev2", { n: 2 });
  writeFileSync(path, "entityId;site\ndev1;south\n");
  await until("the new rows", () => gateway.log.includes("again: 1 rows"));
  writeFileSync(path, "entityId,site\ndev1,east\ndev1,west\n");
  const problem = await until("the problem", async () => (await gateway.status()).processing.enrich.sites.problem);
  assert.match(problem, /line 3: an earlier row has the key "dev1" too/);
  await post("dev1", { n: 3 });
  await gateway.stop("SIGKILL");
  rmSync(path);
  await gateway.start();
  await post("dev1", { n: 4 });
  const expected = [{ n: 1, site: "north" }, { n: 2 }, { n: 3, site: "south" }, { n: 4, site: "south" }];
  assert.deepEqual((await stored("raw")).map(valuesOf), expected);
  assert.equal((await gateway.status()).processing.enrich.sites.missed, 1);
});

test("a named query enriches events, and its answers outlast the store and a SIGKILL", SLOW, async () => {
  const where = { id: { eq: "{id}" }, role: { eq: "{role}" } };
  const queries = { owner: { sink: "assets", from: "people", where, parameters: { role: { default: "owner" } } } };
  const enrich = { e: { query: "owner", on: { id: "entityId" }, add: ["name"], refresh: "100ms" } };
  const assets = { type: "libsql", url: "file:assets.db", routedOnly: true };
  const raw = { type: "file", path: "raw", batch: { timeout: "20ms" } };
  await using rig = await prepare({ queries, enrich, sinks: { raw, assets } }, {});
  const { gateway, post, stored } = rig;
  function changeStore(sql: string) {
    const db = new Database(join(gateway.folder.path, "assets.db"));
    db.exec(sql);
    db.close();
  }
  const nameNow = async () => (await post("dev1", { n: 1 })) && valuesOf((await stored("raw")).at(-1)).name;
  changeStore(`CREATE TABLE people (id TEXT, role TEXT, name TEXT);
    INSERT INTO people VALUES ('dev1', 'fitter', 'Bob'), ('dev1', 'owner', 'Ann')`);
  await gateway.start();
  assert.equal(await nameNow(), undefined);
  assert.equal(await until("the answer", nameNow), "Ann");
  await gateway.stop("SIGKILL");
  changeStore("DROP TABLE people");
  await gateway.start();
  await until("the problem", async () => {
    assert.equal(await nameNow(), "Ann");
    return (await gateway.status()).processing.enrich.e.problem;
  });
  assert.equal(await nameNow(), "Ann");
});

test("explain shows what needs no memory, and names the rest", SLOW, async () => {
  const rules = [{ dedupe: {}, attributes: [{ name: "t", scale: 0.1, deadband: 1 }] }];
  const files = { "r.json": JSON.stringify({ rules }), "s.json": '{"dev1": {"site": "north"}}', m: '{"t": 215}' };
  await using rig = await prepare({ rules: "r.json", rollups: ROLLUPS, enrich: { s: { file: "s.json" } } }, files);
  const { stdout, stderr } = await rig.gateway.command("explain", "--json", "--path", "/ingest/Meter/dev1", "m");
  const { event, processing } = JSON.parse(stdout || assert.fail(stderr));
  assert.deepEqual(
    [valuesOf(event), processing],
    [{ t: 21.5, site: "north" }, ["dedupe", "deadband", "rollup minutely"]],
  );
});

test("an enrich file that was never read stops check and run, but not status", SLOW, async () => {
  await using rig = await prepare({ enrich: { sites: { file: "gone.csv" } } }, {});
  for (const command of ["check", "run"]) {
    const { code, stderr } = await rig.gateway.command(command);
    assert.equal(code, 2);
    assert.match(stderr, /"enrich.sites": cannot read .*gone.csv/);
  }
  assert.equal(JSON.parse((await rig.gateway.command("status", "--json")).stdout).accepted, 0);
});

test("a 1 MB channel with full state stays within its size, and takes again what it refused", SLOW, async () => {
  await using rig = await ChannelRig.prepare();
  const rules = [{ dedupe: { by: ["n"] }, attributes: [{ deadband: 0 }] }];
  writeFileSync(join(rig.gateway.folder.path, "r.json"), JSON.stringify({ rules }));
  const rollups = { r: { window: "1h", attributes: ["n"], functions: ["count"], to: ["sums"] } };
  const sources = {
    web: { type: "http", port: rig.ports.http, inputs: [{ match: "/ingest", fields: { entityId: "id" } }] },
  };
  const sums = { type: "file", url: undefined, path: "sums", routedOnly: true };
  rig.configure({ maxBytes: "1MB" }, { cloud: {}, sums }, { sources, rules: "r.json", rollups });
  await rig.gateway.start();
  async function post(round: number) {
    const readings = range(1, 100).map((n) => ({
      id: `dev${round}.${n}`,
      n: round,
      noise: noise(round * 100 + n, 100),
    }));
    const body = JSON.stringify(readings);
    const response = await fetch(`http://127.0.0.1:${rig.ports.http}/ingest`, { method: "POST", body });
    const text = await response.text();
    assert.ok([200, 503].includes(response.status) && rig.bytesOnDisk() <= 1e6, `${rig.bytesOnDisk()} bytes: ${text}`);
    return response.ok;
  }
  let round = 1;
  while (await post(round)) assert.ok(++round < 200);
  rig.up.add("cloud");
  await until("room", () => post(round));
  await until("a resend", () => post(round));
  assert.deepEqual(
    await rig.deliver(),
    range(1, round).flatMap((each) => Array(100).fill(each)),
  );
  const { duplicates, memory } = (await rig.gateway.status()).processing;
  assert.ok(round > 10 && memory.rollups.evicted > 0 && memory.dedupe.evicted > 0 && memory.deadband.evicted > 0);
  assert.equal(duplicates, 100);
});
