// Under a flood of messages, a SQL sink's batches are written by a helper thread.
import assert from "node:assert/strict";
import { availableParallelism } from "node:os";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { until } from "../support/basics.ts";
import { withoutMariadb } from "../support/mariadb.ts";
import { withoutPostgres } from "../support/postgres.ts";
import { numbered, range, SLOW, startRig } from "./rig.ts";
import { mariadbPlaces, postgresPlaces } from "./sql-stores.ts";

const withoutCores = availableParallelism() < 2 && "needs two cores";
const openPostgres = postgresPlaces();
const STORES = [
  { name: "PostgreSQL", open: openPostgres, skip: withoutCores || withoutPostgres },
  { name: "MariaDB", open: mariadbPlaces(), skip: withoutCores || withoutMariadb },
];
const withPostgres = { ...SLOW, skip: STORES[0].skip };
const DEBUG = { log: { level: "debug" } };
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
  async function untilHelped() {
    const starts = () => rig.gateway.log.split("a helper thread now writes").length;
    for (const before = starts(); starts() === before; await burst(1)) assert.ok(sent.Probe < 1e6, rig.gateway.log);
    await burst(5);
  }
  return { sent, burst, untilHelped };
}

const seqsIn = async (place, table = "probe") => (await place.rows(table)).map((row) => row.seq);

for (const { name, open, skip } of STORES) {
  test(`${name} gets a flood once and in order, across a bad event, a new table and a kill`, {
    ...SLOW,
    skip,
  }, async () => {
    const place = await open();
    const bad = await place.badReading();
    await using rig = await startRig(place.sink(), DEBUG);
    const { sent, burst, untilHelped } = floodOf(rig);
    await untilHelped();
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

test(
  "the helper writes on a connection of its own, is counted, and ends when the flood does",
  withPostgres,
  async () => {
    const place = await openPostgres();
    await place.run("CREATE TABLE probe (entity_id text, seq float8, writer int DEFAULT pg_backend_pid())");
    await using rig = await startRig({ ...place.sink(), workers: 1 }, DEBUG);
    const { sent, burst } = floodOf(rig);
    await until("a second writer", async () => {
      await burst(5);
      const [{ writers }] = await place.server.query(
        "SELECT count(DISTINCT writer) AS writers FROM probe",
        [],
        place.name,
      );
      return Number(writers) === 2;
    });
    await rig.drained();
    const { sum } = await (await rig.gateway.admin("/v1/admin/metrics")).json();
    assert.equal(sum.sum.outgoingTransactions, sent.Probe);
    await until("the helper to end", () => rig.gateway.log.includes("its helper thread has ended"));
  },
);

test("the helper never writes past a parked destination", withPostgres, async () => {
  const place = await openPostgres();
  await using rig = await startRig({ ...place.sink(), retry: { intervals: ["4s"] } }, DEBUG);
  const { sent, burst, untilHelped } = floodOf(rig);
  await place.run("CREATE TABLE other (seq float8)");
  await untilHelped();
  await burst(1, "Other");
  await rig.becomes("parked");
  await place.run("ALTER TABLE other ADD entity_id text");
  await burst(40, "Other");
  await rig.drained();
  assert.deepEqual(await seqsIn(place, "other"), range(0, sent.Other));
});

test("a stop does not wait for a helper that the store keeps waiting", withPostgres, async () => {
  const place = await openPostgres();
  await using rig = await startRig({ ...place.sink(), timeout: "10m" }, DEBUG);
  const { sent, burst, untilHelped } = floodOf(rig);
  await untilHelped();
  const locker = await place.server.connect(place.name);
  await locker.query("BEGIN; LOCK probe");
  await burst(3);
  await rig.restart();
  await locker.end();
  await rig.drained();
  assert.deepEqual(await seqsIn(place), range(0, sent.Probe));
});
