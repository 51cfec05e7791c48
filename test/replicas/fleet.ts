// Three edge gateways feed Kafka, and replicas write to PostgreSQL, through kills and a change of their number.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { freePort, until } from "../support/basics.ts";
import { TestGateway } from "../support/gateway.ts";
import type { TestKafka } from "../support/kafka.ts";
import { TestPostgres } from "../support/postgres.ts";
import { PATIENCE_MS, prepareReplicas } from "./support.ts";

const METERS = 12;
const START_MS = Date.parse("2024-01-01T00:00:00Z");
const STEP_MS = 7000;
const powerOf = (meter: string, seq: number) => (seq * 37 + meter.length) % 101;

/** Devices that send until they are answered. The edge's dedupe stores a resend once. */
function startDevices(port: number, edge: number) {
  const meters = Array.from({ length: METERS }, (_, index) => `edge${edge}-meter${index}`);
  const devices = { meters, sent: 0, isStopping: false, ended: Promise.resolve() };
  async function send(seq: number) {
    const time = new Date(START_MS + seq * STEP_MS).toISOString();
    const body = JSON.stringify(meters.map((id) => ({ id, time, seq, power: powerOf(id, seq) })));
    const reply = await fetch(`http://127.0.0.1:${port}/meters`, { method: "POST", body });
    await reply.text();
    return reply.ok;
  }
  devices.ended = (async () => {
    for (; !devices.isStopping; await sleep(60)) {
      await until("an acknowledgement", () => send(devices.sent), PATIENCE_MS);
      devices.sent++;
    }
  })();
  return devices;
}

export async function runFleet(kafka: TestKafka) {
  await using stack = new AsyncDisposableStack();
  const postgres = stack.use(await TestPostgres.start({ fsync: "off" }));
  const brokers = `127.0.0.1:${kafka.ports.open}`;
  await kafka.createTopic("fleet", 6);
  const replicas = stack.use(
    await prepareReplicas({
      gatewayId: "hub-${replicaNumber}",
      sources: { edges: { type: "kafka", brokers, topics: ["fleet"], group: "fleet-hub" } },
      rollups: {
        minutely: { window: "1m", closeAfter: "1h", to: ["history"] },
        daily: { window: "1d", to: ["history"] },
      },
      sinks: { history: { type: "postgres", url: postgres.url } },
    }),
  );
  // `arrival` shows the order in which the rows were written.
  await postgres.query(`CREATE TABLE meter (arrival bigserial, time timestamptz, entity_id text, entity_type text,
    service_path text, gateway text, received_at timestamptz, event_id text, extra json, seq float8, power float8)`);

  const edges = [];
  for (const number of [1, 2, 3]) {
    const port = await freePort();
    const input = { match: "/meters", entityType: "Meter", fields: { entityId: "id", time: "time" } };
    const config = {
      gatewayId: `edge${number}`,
      sources: { devices: { type: "http", port, inputs: [input] } },
      rules: ["rules.json"],
      sinks: { bus: { type: "kafka", brokers, topic: "fleet", batch: { timeout: "50ms" } } },
    };
    const rules = JSON.stringify({ rules: [{ dedupe: { by: ["seq"] } }] });
    const gateway = stack.use(await TestGateway.start(config, { "rules.json": rules }));
    edges.push({ gateway, port, number });
  }
  await replicas.start("1/2", "2/2");
  const fleet = edges.map(({ port, number }) => startDevices(port, number));
  async function stopDevices() {
    for (const devices of fleet) devices.isStopping = true;
    await Promise.all(fleet.map(({ ended }) => ended));
  }
  stack.defer(stopDevices);
  async function progress(...names: string[]) {
    for (const name of names) {
      const { accepted } = await replicas.status(name);
      await replicas.reaches(name, "more readings", (status) => status.accepted > accepted + 150);
    }
  }

  await progress("1/2", "2/2");
  await edges[0].gateway.stop("SIGKILL");
  await replicas.stop("2/2", "SIGKILL");
  await progress("1/2");
  await Promise.all([edges[0].gateway.start(), replicas.start("2/2")]);
  await progress("1/2", "2/2");
  await Promise.all(["1/2", "2/2"].map(replicas.drain));
  await Promise.all(["1/2", "2/2"].map((name) => replicas.stop(name)));
  const three = ["1/3", "2/3", "3/3"];
  await replicas.start(...three);
  await progress(...three);

  await stopDevices();
  for (const { gateway } of edges) await gateway.drained("bus", PATIENCE_MS);
  const total = fleet.reduce((sum, { sent }) => sum + sent * METERS, 0);
  const isComplete = async () => (await postgres.query("SELECT count(*)::int AS n FROM meter"))[0].n >= total;
  await until(`all ${total} readings`, isComplete, PATIENCE_MS);
  await Promise.all(three.map(replicas.drain));

  const rows = await postgres.query("SELECT entity_id, seq, power, gateway FROM meter ORDER BY arrival");
  const rollups = await postgres.query(`SELECT entity_id, time, sum(power_count) AS count, sum(power_sum) AS sum,
    min(power_min) AS min, max(power_max) AS max FROM meter_minutely GROUP BY 1, 2 ORDER BY 1, 2`);
  assert.equal(rows.length, total);
  for (const [index, { meters, sent }] of fleet.entries()) {
    for (const meter of meters) {
      const gateway = `edge${index + 1}`;
      const expected = Array.from({ length: sent }, (_, seq) => ({ seq, power: powerOf(meter, seq), gateway }));
      const own = rows.filter((row) => row.entity_id === meter).map(({ entity_id, ...row }) => row);
      assert.deepEqual(own, expected, meter);
      const windows = [...Map.groupBy(expected, ({ seq }) => Math.floor((seq * STEP_MS) / 60_000))];
      assert.deepEqual(
        rollups
          .filter((row) => row.entity_id === meter)
          .map((row) => [+row.time, row.count, row.sum, row.min, row.max]),
        windows.map(([minute, readings]) => {
          const powers = readings.map(({ power }) => power);
          const sum = powers.reduce((a, b) => a + b);
          return [START_MS + minute * 60_000, powers.length, sum, Math.min(...powers), Math.max(...powers)];
        }),
        meter,
      );
    }
  }
  // The change of replicas cut each meter's day in two.
  const days = await postgres.query("SELECT count(*)::int AS parts, sum(power_count) AS count FROM meter_daily");
  assert.deepEqual(days, [{ parts: 2 * edges.length * METERS, count: total }]);
}
