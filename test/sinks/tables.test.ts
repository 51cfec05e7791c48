// Our two layouts, in every SQL store.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { parseJson } from "../../src/event/json.ts";
import { AWKWARD_READING } from "./contract.ts";
import { directSink, TIME } from "./direct.ts";
import { numbered, range, SLOW } from "./rig.ts";
import { eventsOf, sqlStores } from "./sql-stores.ts";

/** What the rows hold besides NULLs and the columns that name the event. */
const cellsOf = (rows) =>
  rows.map(({ time, entity_id, entity_type, service_path, gateway, received_at, event_id, ...rest }) =>
    Object.fromEntries(Object.entries(rest).filter(([, cell]) => cell !== null)),
  );

for (const { name, open, skip } of sqlStores()) {
  function scenario(title: string, options: object, run) {
    test(title, { ...SLOW, skip }, async () => {
      await using place = await open();
      await using sink = await directSink({ ...place.sink({}), ...options });
      await run(sink, place);
    });
  }

  describe(`tables in ${name}`, () => {
    scenario("the fixed columns name the event, with times in UTC", {}, async (sink, place) => {
      const [event] = sink.events([{ Level: 1 }], { servicePath: "/a", receivedAt: "2026-03-14T09:27:00.001Z" });
      await sink.write([[event]]);
      const [{ time, received_at, ...row }] = await place.rows("probe");
      assert.deepEqual([time, received_at].map(Date.parse), [TIME, event.receivedAt].map(Date.parse));
      const identity = { entity_id: "dev1", entity_type: "Probe", service_path: "/a", gateway: "test" };
      assert.deepEqual(row, { ...identity, event_id: event.eventId, extra: null, level: 1 });
    });

    scenario("a value of a second type gets a second column, and null decides nothing", {}, async (sink, place) => {
      await sink.store([{ rpm: null }]);
      await sink.store([{ rpm: 900 }, { rpm: 900.5 }, { rpm: "stalled" }]);
      await sink.store([{ rpm: true }, { rpm: [1] }, { rpm: 2n ** 53n + 1n }, { rpm: null }, { a: "x" }, { a: 1 }]);
      assert.deepEqual(cellsOf(await place.rows("probe")), [
        { extra: { rpm: { value: null } } },
        { rpm: 900 },
        { rpm: 900.5 },
        { rpm_text: "stalled" },
        { rpm_bool: true },
        { rpm_json: [1] },
        { rpm_integer: 2n ** 53n + 1n },
        {},
        { a: "x" },
        { a_number: 1 },
      ]);
    });

    scenario("extra holds whatever no column holds exactly", { maxColumns: 12 }, async (sink, place) => {
      const metadata = [{ name: "unitCode", value: "CEL" }];
      await sink.store([{}], { attrs: [{ name: "t", value: 1, type: "Number", time: TIME, metadata }] });
      await sink.store([{ Temp: 1, temp: 2, time: 3, attr_time: 4, lot: "a\0b", last: 5, over: 6 }], {
        entityId: "d\0",
      });
      const rows = await place.rows("probe");
      const inExtra = { cygnet_entity_id: "d\0", temp: 2, attr_time: 4, lot: "a\0b", over: 6 };
      const extra = Object.fromEntries(Object.entries(inExtra).map(([key, value]) => [key, { value }]));
      assert.deepEqual(cellsOf(rows), [
        { t: 1, extra: { t: { type: "Number", time: TIME, metadata: { unitCode: { value: "CEL" } } } } },
        { temp: 1, attr_time: 3, last: 5, extra },
      ]);
      assert.equal(rows[1].entity_id, "d\ufffd");
    });

    scenario("nanoseconds are kept, and never rounded up", {}, async (sink, place) => {
      const time = "2026-12-31T23:59:59.999999999Z";
      await sink.store([{ a: 1 }], { time });
      const [row] = await place.rows("probe");
      assert.ok(row.time.startsWith("2026-12-31T23:59:59.999999"));
      assert.equal(row.extra?.cygnet_time.value ?? row.time, time);
    });

    scenario("awkward names get columns and tables of their own", {}, async (sink, place) => {
      const long = "é".repeat(120);
      const names = [`${long}1`, `${long}2`, "", "a\0", "a_", "\ud800", "🚲", "end ", "a.b as c", "?", "xmin", "rowid"];
      names.push("db_row_id", "cygnet_progress", "sqlite_master", "pg_class", '"`; --');
      const reading = Object.fromEntries(names.map((each, index) => [each, index]));
      await sink.store([reading]);
      const [cells] = cellsOf(await place.rows("probe"));
      assert.deepEqual(Object.values(cells), range(0, names.length));
      for (const entityType of names) {
        const events = sink.events([{ seq: 1 }], { entityType });
        assert.deepEqual(await sink.write([events]), [{ kind: "written" }], entityType);
        assert.equal((await place.rows(sink.sink.destination(events[0]).names.table)).length, 1, entityType);
      }
    });

    scenario("more attributes than the store has room for go to extra", { maxColumns: 1600 }, async (sink, place) => {
      const reading = Object.fromEntries(range(0, 1700).map((index) => [`a${index}`, "x"]));
      await sink.store([reading]);
      assert.deepEqual((await place.read())[0].values, reading);
    });

    scenario("the rows layout has a row for each attribute", { layout: "rows" }, async (sink, place) => {
      const time = "2026-03-14T09:00:00.123Z";
      await sink.store([{}], { attrs: [{ name: "T", value: 1, type: "Number", time }] });
      await sink.store([{ a: "x", b: false, c: { d: 1 }, e: null, f: 2n ** 64n + 1n }, {}]);
      const rows = await place.rows("probe");
      assert.deepEqual(cellsOf(rows), [
        { name: "T", type: "Number", value_number: 1 },
        { name: "a", value_text: "x" },
        { name: "b", value_bool: false },
        { name: "c", value_json: { d: 1 } },
        { name: "e" },
        { name: "f", value_json: 2n ** 64n + 1n },
        {},
      ]);
      assert.equal(Date.parse(rows[0].time), Date.parse(time));
      await sink.store([parseJson(AWKWARD_READING)], { entityType: "Odd" });
      assert.deepEqual(eventsOf(await place.rows("odd"))[0].values, parseJson(AWKWARD_READING));
    });

    scenario("a table that the user made keeps its types", {}, async (sink, place) => {
      await place.run(`CREATE TABLE probe (event_id text, "Count" integer, note varchar(20), own integer DEFAULT 7)`);
      await sink.store([{ count: 5, note: "hi" }, { count: 5.5 }]);
      assert.deepEqual(cellsOf(await place.rows("probe")), [
        { Count: 5, note: "hi", own: 7 },
        { count_number: 5.5, own: 7 },
      ]);
    });

    scenario("an unrelated table is never written or altered", {}, async (sink, place) => {
      await place.run("CREATE TABLE probe (login text)");
      assert.match((await sink.attempt([{ login: "me" }])).reason, /none of the columns/);
      assert.deepEqual(await place.rows("probe"), []);
    });

    scenario("a table that is dropped or altered meanwhile is noticed", {}, async (sink, place) => {
      await sink.store([{ a: 1, b: 1 }]);
      await place.run("DROP TABLE probe; DROP TABLE cygnet_progress");
      await sink.store([{ a: 2, b: 2 }]);
      await place.run("ALTER TABLE probe RENAME COLUMN b TO old");
      await sink.store([{ a: 3, b: 3 }]);
      assert.deepEqual(cellsOf(await place.rows("probe")), [
        { a: 2, old: 2 },
        { a: 3, b: 3 },
      ]);
    });

    scenario("each sub-batch of one write has its own outcome", { maxNewTables: 4 }, async (sink, place) => {
      const bad = await place.badReading();
      await place.run("CREATE TABLE unrelated (login text)");
      const types = ["a", "b", "Probe", "c", "unrelated", "d", "e"];
      const outcomes = await sink.write(types.map((entityType) => sink.events([{ seq: 1 }, bad], { entityType })));
      assert.deepEqual(
        outcomes.map(({ kind }) => kind),
        ["written", "written", "rejected", "written", "failed", "written", "each"],
      );
      assert.match(outcomes[6].verdicts[1].reason, /maxNewTables/);
      for (const table of ["a", "b", "c", "d"]) assert.equal((await place.rows(table)).length, 2);
      assert.deepEqual(await place.rows("probe"), []);
    });

    scenario("events at or below the mark are skipped, whatever the retry's bounds", {}, async (sink, place) => {
      const events = sink.events(numbered(0, 10));
      assert.equal(await sink.readMark(events), 0);
      for (const end of [4, 4, 7, 2, 10]) assert.equal((await sink.write([events.slice(0, end)]))[0].kind, "written");
      assert.equal(await sink.readMark(events), events[9].sequence);
      assert.deepEqual(cellsOf(await place.rows("probe")), numbered(0, 10));
    });

    scenario("progressTable false keeps no marks", { progressTable: false }, async (sink, place) => {
      const events = sink.events([{ seq: 1 }]);
      for (const _ of [1, 2]) await sink.write([events]);
      assert.deepEqual([await place.tables(), (await place.read()).length], [["probe"], 2]);
      assert.equal(sink.sink.readMark, undefined);
    });

    scenario(
      "only old marks of this gateway's drained epochs are pruned",
      { progressTable: "marks" },
      async (_, place) => {
        const options = { ...place.sink({}), progressTable: "marks" };
        for (const epoch of ["drained", "waiting", "foreign"]) {
          await using earlier = await directSink(options, { epoch });
          await earlier.store([{ seq: 1 }]);
        }
        await place.run("UPDATE marks SET updated_at = '2001-01-01 00:00:00'");
        await using sink = await directSink(options, { epoch: "recent", drainedEpochs: ["drained", "recent"] });
        await sink.store([{ seq: 1 }]);
        await sink.maintain();
        const left = (await place.rows("marks")).map(({ epoch }) => String(epoch));
        assert.deepEqual(left.sort(), ["foreign", "recent", "waiting"]);
      },
    );

    scenario("gateways that race to make the same tables and columns all succeed", {}, async (_, place) => {
      const sinks = await Promise.all(range(0, 5).map(() => directSink({ ...place.sink({}), timeout: "60s" })));
      try {
        for (const entityType of ["a", "b", "c"]) {
          const reading = (index) => ({ shared: index % 2 ? index : "text", [`own${index}`]: index });
          await Promise.all(sinks.map((sink, index) => sink.store([reading(index)], { entityType })));
          const cells = cellsOf(await place.rows(entityType));
          assert.deepEqual(
            cells.map((row) => Object.keys(row).filter((column) => column !== "extra").length),
            [2, 2, 2, 2, 2],
          );
        }
      } finally {
        for (const { sink } of sinks) await sink.close();
      }
    });
  });
}
