// What makes tables ready for a dashboard: the index, the latest values, and partitions with their retention.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { seededRandom, until } from "../support/basics.ts";
import { directSink } from "./direct.ts";
import { noise } from "./flat-records.ts";
import { numbered, range, SLOW, startRig } from "./rig.ts";
import { eventsOf, sqlStores } from "./sql-stores.ts";

const at = (second: number) => new Date(Date.UTC(2026, 2, 14, 9, 0, second)).toISOString();
const OWN = ["cygnet_key", "cygnet_revision", "cygnet_state"];

async function latestOf(place, table = "probe_latest") {
  const rows = await place.rows(table);
  const plain = rows.map((row) => Object.fromEntries(Object.entries(row).filter(([name]) => !OWN.includes(name))));
  return Object.fromEntries(
    eventsOf(plain).map(({ entityId, values }, n) => [`${rows[n].gateway} ${entityId}`, values]),
  );
}

const INDEXES = {
  PostgreSQL: (place) => place.run("SELECT indexdef FROM pg_indexes WHERE tablename = 'probe'"),
  MariaDB: (place) => place.server.query("SHOW INDEX FROM probe", place.name),
  "a libSQL file": (place) => place.select("SELECT sql FROM sqlite_schema WHERE tbl_name = 'probe' AND type = 'index'"),
};

const stores = sqlStores();

for (const { name, open, skip } of stores) {
  function scenario(title: string, options: object, run) {
    test(title, { ...SLOW, skip }, async () => {
      await using place = await open();
      await using sink = await directSink({ ...place.sink({}), ...options });
      await run(sink, place);
    });
  }
  const indexesOf = async (place) => JSON.stringify(await INDEXES[name](place));

  describe(`dashboards in ${name}`, () => {
    scenario("a new table gets an index, which no id is too long for", {}, async (sink, place) => {
      const entityId = noise(9000);
      await sink.store([{ a: 1 }], { entityId });
      assert.match(await indexesOf(place), /entity_id.*time/);
      const [{ entity_id, extra }] = await place.rows("probe");
      assert.equal(extra?.cygnet_entity_id.value ?? entity_id, entityId);
    });

    scenario(
      "a table that exists gets no index, nor does any with indexes off",
      { indexes: false },
      async (sink, place) => {
        await sink.store([{ a: 1 }]);
        await using indexing = await directSink({ ...place.sink({}), latest: true });
        await indexing.store([{ a: 2 }]);
        assert.equal(await indexesOf(place), "[]");
      },
    );

    scenario(
      "an older reading overwrites no newer value, attribute by attribute",
      { latest: true },
      async (sink, place) => {
        await sink.store([{ level: 5, rpm: 900, door: "shut", cygnet_key: "mine" }], { time: at(20) });
        await sink.store([{ level: 1, flow: 7 }], { time: at(10) });
        await sink.store([{ rpm: "stalled", door: null }], { time: at(30) });
        await sink.store([{ flow: 8, rpm: 1, door: "open" }], { time: at(15) });
        await sink.store([{ level: 4 }], { time: at(20).replace("Z", "000001Z") });
        await sink.store([{ level: 3 }], { time: at(20) });
        await sink.store([{ level: 9 }], { gateway: "other" });
        assert.deepEqual(await latestOf(place), {
          "test dev1": { level: 4, flow: 8, rpm_text: "stalled", cygnet_key_text: "mine" },
          "other dev1": { level: 9 },
        });
        const row = (await place.rows("probe_latest")).find(({ gateway }) => gateway === "test");
        assert.deepEqual([Date.parse(row.time), row.extra.flow.time], [Date.parse(at(30)), at(15)]);
      },
    );

    scenario(
      "writers that race and repeat leave the newest values",
      { latest: true, layout: "rows" },
      async (sink, place) => {
        await using rival = await directSink({ ...place.sink({}), latest: true, layout: "rows" });
        await sink.store([{ a: -1, b: -1, c: -1 }], { time: at(-1) });
        const random = seededRandom(18);
        const newest = { a: -1, b: -1, c: -1 };
        const writing = [sink, rival].map(async (writer, side) => {
          for (const _round of range(0, 10)) {
            const events = range(0, 3).flatMap(() => {
              const [attribute, second] = ["abc"[Math.floor(random() * 3)], 2 * Math.floor(random() * 500) + side];
              newest[attribute] = Math.max(newest[attribute], second);
              return writer.events([{ [attribute]: second }], { time: at(second) });
            });
            for (const sent of [events.slice(0, 2), events, events]) {
              await until("the write", async () => {
                const [{ kind, reason }] = await writer.write([sent]);
                if (kind === "rejected") newest.rejected = reason;
                return kind === "written" || kind === "rejected";
              });
            }
          }
        });
        await Promise.all(writing);
        assert.deepEqual(await latestOf(place), { "test dev1": newest });
        assert.equal((await place.rows("probe")).length, 63);
      },
    );

    scenario("no sender and no other table is taken for the latest values", { latest: true }, async (sink, place) => {
      await sink.store([{ a: 1 }]);
      await sink.store([{ a: 2 }], { entityType: "probe_latest" });
      assert.deepEqual(await latestOf(place), { "test dev1": { a: 1 } });
      await place.run("CREATE TABLE pump_latest (entity_id text)");
      const { kind, reason } = await sink.attempt([{ a: 1 }], { entityType: "pump" });
      assert.deepEqual([kind, /not made for "latest"/.test(reason)], ["failed", true]);
    });

    scenario(
      "a table that was renamed leaves its name free",
      { latest: true, ...(name === "PostgreSQL" && { partitionBy: "year" }) },
      async (sink, place) => {
        await sink.store([{ a: 1 }]);
        await place.run("ALTER TABLE probe RENAME TO earlier; ALTER TABLE probe_latest RENAME TO earlier_latest");
        await sink.store([{ a: 2 }]);
        assert.deepEqual([(await place.rows("probe")).length, await latestOf(place)], [1, { "test dev1": { a: 2 } }]);
      },
    );

    for (const length of [20, 40]) {
      scenario(`400 texts of ${length} bytes overflow into extra`, { latest: true }, async (sink, place) => {
        const reading = Object.fromEntries(range(0, 400).map((n) => [`t${n}`, noise(30).slice(0, length)]));
        await sink.store([{ t0: "first" }]);
        await sink.store([reading]);
        await sink.store([reading], { entityType: "fresh" });
        assert.deepEqual((await place.read())[1].values, reading);
        assert.deepEqual(eventsOf(await place.rows("fresh"))[0].values, reading);
        assert.deepEqual(await latestOf(place), { "test dev1": reading });
      });
    }
  });
}

describe("partitions in PostgreSQL", () => {
  const [{ open, skip }] = stores;
  const daysAgo = (days: number) => new Date(Date.now() - days * 86_400_000).toISOString();
  const partOf = (time: string) => `cygnet_probe_${time.slice(0, 10).replaceAll("-", "_")}`;
  const places = async (place) =>
    (await place.run("SELECT left(tableoid::regclass::text, -7) AS part, seq FROM probe ORDER BY seq")).map(
      ({ part, seq }) => `${seq} ${part}`,
    );

  test("rows go by their time, and wild times or a missing partition hold nothing up", { ...SLOW, skip }, async () => {
    const place = await open();
    const [today, lastWeek] = [daysAgo(0), daysAgo(7)];
    await using sink = await directSink({ ...place.sink(), partitionBy: "day", timeout: "3s" });
    for (const [seq, time] of [today, "1970-01-01T00:00:01.000Z", "9999-01-01T00:00:00.000Z"].entries()) {
      await sink.store([{ seq }], { time });
    }
    const reader = await place.server.connect(place.name);
    await reader.query("BEGIN; SELECT FROM probe");
    await sink.store([{ seq: 3 }], { time: lastWeek }).finally(() => reader.end());
    assert.equal((await places(place))[3], "3 cygnet_probe_default");

    await using later = await directSink({ ...place.sink(), partitionBy: "year" });
    await later.store([{ seq: 4, more: true }], { time: lastWeek });
    const parts = [partOf(today), "cygnet_probe_default", "cygnet_probe_default", partOf(lastWeek), partOf(lastWeek)];
    assert.deepEqual(
      await places(place),
      parts.map((part, seq) => `${seq} ${part}`),
    );
  });

  test("retention goes by arrival, and leaves other tables alone", { ...SLOW, skip }, async () => {
    const place = await open();
    await place.run("CREATE TABLE mine (time timestamptz, received_at timestamptz, seq integer)");
    await using sink = await directSink({ ...place.sink(), partitionBy: "day", retention: { maxAge: "30d" } });
    const [old, mixed, unset] = [daysAgo(90), daysAgo(60), "1970-01-01T00:00:01.000Z"];
    const rows = [
      [old, old],
      [mixed, mixed],
      [mixed, daysAgo(1)],
      [unset, old],
      [unset, unset],
    ];
    for (const [seq, [time, receivedAt]] of rows.entries()) await sink.store([{ seq }], { time, receivedAt });
    await sink.store([{ seq: 0 }], { entityType: "mine", time: old, receivedAt: old });
    await sink.maintain();
    assert.deepEqual(await places(place), [`2 ${partOf(mixed)}`, "4 cygnet_probe_default"]);
    assert.ok(!(await place.tables()).join().includes(partOf(old)));
    assert.equal((await place.rows("mine")).length, 1);
    assert.match(sink.logged.join(), /mine.* is left as it is/);
  });

  test("the binary keeps partitions and latest values exactly once across a kill", { ...SLOW, skip }, async () => {
    const place = await open();
    const settings = { partitionBy: "month", latest: true, retention: { maxAge: "730d" }, batch: { size: 20 } };
    await using rig = await startRig({ ...place.sink(), ...settings });
    await rig.send(numbered(0, 600));
    await until("a write", async () => (await rig.status()).delivered > 0);
    await rig.restart("SIGKILL");
    await rig.drained();
    assert.deepEqual((await places(place)).map(Number.parseFloat), range(0, 600));
    assert.deepEqual(Object.values(await latestOf(place)), [{ seq: 599 }]);
  });
});
