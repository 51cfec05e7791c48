import assert from "node:assert/strict";
import Database from "libsql";
import mqtt from "mqtt";
import { freePort } from "../support/basics.ts";
import { type Launch, TestGateway } from "../support/gateway.ts";

/** Has some build of cygnet take a reading by HTTP and one by MQTT, and looks for both in its table. */
export async function doesTheMainJob(launch: Launch) {
  const [httpPort, mqttPort] = [await freePort(), await freePort()];
  const devices = { type: "mqtt-listener", port: mqttPort, inputs: [{ match: "site/{entityType}/{entityId}" }] };
  const config = {
    channel: { maxBytes: "10MB" },
    sources: { web: { type: "http", port: httpPort }, devices },
    sinks: { local: { type: "libsql", url: "file:history.db", batch: { timeout: 0 } } },
  };
  await using gateway = await TestGateway.start(config, {}, launch);
  const response = await fetch(`http://127.0.0.1:${httpPort}/ingest/Room/a`, { method: "POST", body: '{"t":1}' });
  assert.deepEqual(await response.json(), { accepted: 1 });
  const client = await mqtt.connectAsync(`mqtt://127.0.0.1:${mqttPort}`, { reconnectPeriod: 0 });
  await client.publishAsync("site/Room/b", '{"t":2}', { qos: 1 });
  await client.endAsync();
  await gateway.drained("local");
  assert.equal((await gateway.stop()).code, 0);
  const db = new Database(`${gateway.folder.path}/history.db`);
  assert.deepEqual(db.prepare("SELECT entity_id, t FROM room").raw().all(), [
    ["a", 1],
    ["b", 2],
  ]);
  db.close();
}
