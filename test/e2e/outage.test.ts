// The main job, end to end: readings reach PostgreSQL across an outage of the store and a kill of the gateway.
import assert from "node:assert/strict";
import { test } from "node:test";
import mqtt from "mqtt";
import { archived, slow, sourceReady } from "../sources/harness.ts";
import { upTo } from "../sources/peer.ts";
import { freePort, until } from "../support/basics.ts";
import { TestGateway } from "../support/gateway.ts";
import { TestMosquitto, withoutMosquitto } from "../support/mosquitto.ts";
import { TestPostgres, withoutPostgres } from "../support/postgres.ts";

const READINGS_A_PHASE = 40;
const inputs = [{ match: "site/{entityType}/{entityId}" }];

interface Device {
  table: string;
  id: string;
  /** Resolves when all are acknowledged. */
  send(numbers: number[]): Promise<unknown>;
}

function mqttDevice(url: string, table: string, id: string, qos: 1 | 2): Device {
  async function send(numbers: number[]) {
    const client = await mqtt.connectAsync(url, { reconnectPeriod: 0 }, false);
    await Promise.all(numbers.map((n) => client.publishAsync(`site/${table}/${id}`, JSON.stringify({ n }), { qos })));
    await client.endAsync();
  }
  return { table, id, send };
}

function httpDevice(port: number, table: string, id: string, asNgsi: boolean): Device {
  async function send(numbers: number[]) {
    for (const n of numbers) {
      const notification = { subscriptionId: "s", data: [{ id, type: table, n: { type: "Number", value: n } }] };
      const [path, body] = asNgsi ? ["notify", notification] : [`ingest/${table}/${id}`, { n }];
      const request = { method: "POST", body: JSON.stringify(body), headers: { connection: "close" } };
      const response = await fetch(`http://127.0.0.1:${port}/${path}`, request);
      assert.equal(response.status, 200, await response.text());
    }
  }
  return { table, id, send };
}

/** `sendsWhileDown` is for devices behind an outside broker. */
async function checkOutage(sources: object, devices: Device[], sendsWhileDown: boolean) {
  await using postgres = await TestPostgres.start();
  const tables = [...new Set(devices.map(({ table }) => table))];
  const quick = { batch: { timeout: "20ms" }, retry: { intervals: ["100ms"] } };
  const history = { type: "postgres", url: postgres.url, ...quick };
  await using gateway = await TestGateway.start({
    sources,
    sinks: { history, archive: { type: "file", path: "archive", ...quick } },
  });
  let sent = 0;
  async function sendPhase() {
    const numbers = upTo(READINGS_A_PHASE).map((n) => sent + n);
    sent += READINGS_A_PHASE;
    await Promise.all(devices.map(({ send }) => send(numbers)));
  }
  const allArchived = () => until("the archive", async () => (await archived(gateway)).length >= sent * devices.length);

  await sourceReady(gateway);
  await sendPhase();
  await allArchived();
  await gateway.drained("history");
  // From here on PostgreSQL numbers the rows as they arrive.
  for (const table of tables) await postgres.query(`ALTER TABLE ${table} ADD COLUMN arrival bigserial`);

  await postgres.stop();
  await sendPhase();
  await allArchived();
  assert.equal((await gateway.status()).sinks.history.queued, READINGS_A_PHASE * devices.length);
  await until("the outage to show", async () => (await gateway.status()).sinks.history.state !== "ok");

  if (!sendsWhileDown) await sendPhase();
  await gateway.stop("SIGKILL");
  if (sendsWhileDown) await sendPhase();
  await Promise.all([postgres.start(), gateway.start()]);
  await allArchived();
  assert.equal((await gateway.drained("history")).dead, 0);

  for (const table of tables) {
    const rows = await postgres.query(`SELECT entity_id, n FROM ${table} ORDER BY arrival`);
    const found = Object.entries(Object.groupBy(rows, (row) => row.entity_id));
    assert.deepEqual(
      Object.fromEntries(found.map(([id, own]) => [id, own.map(({ n }) => n)])),
      Object.fromEntries(devices.filter((device) => device.table === table).map(({ id }) => [id, upTo(sent)])),
    );
  }
}

test("MQTT and HTTP readings outlast an outage and a kill", { ...slow, skip: withoutPostgres }, async () => {
  const [mqttPort, httpPort] = [await freePort(), await freePort()];
  const url = `mqtt://127.0.0.1:${mqttPort}`;
  const sources = { devices: { type: "mqtt-listener", port: mqttPort, inputs }, web: { type: "http", port: httpPort } };
  const devices = [
    mqttDevice(url, "pump", "p1", 1),
    mqttDevice(url, "pump", "p2", 2),
    mqttDevice(url, "room", "r1", 1),
    httpDevice(httpPort, "room", "r2", false),
    httpDevice(httpPort, "meter", "m1", true),
  ];
  await checkOutage(sources, devices, false);
});

for (const protocolVersion of ["3.1.1", "5"]) {
  const options = { ...slow, skip: withoutPostgres || withoutMosquitto };
  test(`readings through Mosquitto, on MQTT ${protocolVersion}, outlast an outage and a kill`, options, async () => {
    await using broker = await TestMosquitto.start({ lines: ["max_inflight_messages 100"] });
    const { url } = broker;
    const devices = [
      mqttDevice(url, "pump", "p1", 1),
      mqttDevice(url, "pump", "p2", 2),
      mqttDevice(url, "room", "r1", 1),
    ];
    await checkOutage({ plant: { type: "mqtt-client", url, protocolVersion, inputs } }, devices, true);
  });
}
