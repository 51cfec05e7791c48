// The SQL sinks under a flood of messages.
import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { withoutMariadb } from "../support/mariadb.ts";
import { withoutPostgres } from "../support/postgres.ts";
import { numbered, range, SLOW, startRig } from "./rig.ts";
import { mariadbPlaces, postgresPlaces } from "./sql-stores.ts";

const openPostgres = postgresPlaces();
const STORES = [
  { name: "PostgreSQL", open: openPostgres, skip: withoutPostgres },
  { name: "MariaDB", open: mariadbPlaces(), skip: withoutMariadb },
];
const withPostgres = { ...SLOW, skip: STORES[0].skip };
const BURST = 1000;

/** Sends numbered readings, at up to 20,000 a second. */
function floodOf(rig) {
  const sent = { Probe: 0, Other: 0 };
  async function burst(count: number, type = "Probe") {
    for (let left = count; left > 0; left--) {
      await Promise.all([rig.send(numbered(sent[type], BURST), { type }), sleep(50)]);
      sent[type] += BURST;
    }
  }
  return { sent, burst };
}

const seqsIn = async (place, table = "probe") => (await place.rows(table)).map((row) => row.seq);

for (const { name, open, skip } of STORES) {
  test(`${name} gets a flood once and in order, across a bad event, a new table and a kill`, {
    ...SLOW,
    skip,
  }, async () => {
    const place = await open();
    const bad = await place.badReading();
    await using rig = await startRig(place.sink());
    const { sent, burst } = floodOf(rig);
    await burst(10);
    await burst(1, "Other");
    await burst(25);
    await rig.send(bad);
    await burst(25);
    await rig.restart("SIGKILL");
    await burst(3);
    assert.equal((await rig.drained()).dead, 1);
    assert.deepEqual(await seqsIn(place), range(0, sent.Probe));
    assert.deepEqual(await seqsIn(place, "other"), range(0, sent.Other));
  });
}

test("a flood is never written past a parked destination", withPostgres, async () => {
  const place = await openPostgres();
  await using rig = await startRig({ ...place.sink(), retry: { intervals: ["4s"] } });
  const { sent, burst } = floodOf(rig);
  await place.run("CREATE TABLE other (seq float8)");
  await burst(10);
  await burst(1, "Other");
  await rig.becomes("parked");
  await place.run("ALTER TABLE other ADD entity_id text");
  await burst(40, "Other");
  await rig.drained();
  assert.deepEqual(await seqsIn(place, "other"), range(0, sent.Other));
});

test("a stop does not wait for a write that the store keeps waiting", withPostgres, async () => {
  const place = await openPostgres();
  await using rig = await startRig({ ...place.sink(), timeout: "10m" });
  const { sent, burst } = floodOf(rig);
  await burst(10);
  const locker = await place.server.connect(place.name);
  await locker.query("BEGIN; LOCK probe");
  await burst(3);
  await rig.restart();
  await locker.end();
  await rig.drained();
  assert.deepEqual(await seqsIn(place), range(0, sent.Probe));
});
