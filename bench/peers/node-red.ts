// The peer: Node-RED, with a flow that gathers readings from Mosquitto and writes them in batches by COPY, or
// with one that inserts a row for each message.
import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { scratchFolder } from "../../test/support/basics.ts";
import { cacheFolder } from "../../test/support/programs.ts";
import { ServerProcess } from "../../test/support/server.ts";

/** The last series that runs on Node 20. */
export const NODE_RED_VERSION = "4.1.18";
const PACKAGES = { "node-red": NODE_RED_VERSION, pg: "8.23.1", "pg-copy-streams": "7.0.0" };
const home = join(cacheFolder, `node-red-${NODE_RED_VERSION}`);

/** One narrow table with no index is the least work that a store of these readings can be. */
export const NODE_RED_TABLE = `CREATE TABLE readings (time timestamptz, entity_type text, entity_id text, seq float8,
  temperature float8, humidity float8, co2 float8, battery float8, status text)`;

export function installNodeRed() {
  const marker = join(home, "installed");
  if (existsSync(marker)) return;
  console.error(`installing Node-RED ${NODE_RED_VERSION} into ${home}`);
  mkdirSync(home, { recursive: true });
  writeFileSync(join(home, "package.json"), JSON.stringify({ private: true, dependencies: PACKAGES }));
  const flags = ["--prefix", home, "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"];
  execFileSync("npm", ["install", ...flags], { cwd: home, stdio: ["ignore", 2, 2] });
  writeFileSync(marker, "");
}

const WRITE_BATCH = String.raw`
  const time = new Date().toISOString();
  let text = "";
  for (const { topic, payload: p } of msg.payload) {
    const levels = topic.split("/");
    text += time + "\t" + levels[1] + "\t" + levels[2] + "\t" + p.seq + "\t" + p.temperature + "\t" + p.humidity +
      "\t" + p.co2 + "\t" + p.battery + "\t" + p.status + "\n";
  }
  await global.get("copy")(text);`;

const WRITE_ROW = `
  const [, type, id] = msg.topic.split("/");
  const p = msg.payload;
  await global.get("insert")([new Date().toISOString(), type, id, p.seq, p.temperature, p.humidity, p.co2, p.battery, p.status]);`;

function flow(brokerPort: number, batchTimeoutMs?: number) {
  const broker = { broker: "127.0.0.1", port: brokerPort, clientid: "node-red", protocolVersion: "4", keepalive: "60" };
  const batch = { mode: "custom", build: "array", propertyType: "full", count: 5000, timeout: batchTimeoutMs / 1000 };
  const next = batchTimeoutMs ? "batch" : "write";
  const nodes = [
    { id: "in", type: "mqtt in", broker: "broker", topic: "site/#", qos: "1", datatype: "json", wires: [[next]] },
    ...(batchTimeoutMs ? [{ id: "batch", type: "join", ...batch, wires: [["write"]] }] : []),
    { id: "write", type: "function", func: batchTimeoutMs ? WRITE_BATCH : WRITE_ROW, outputs: 0, wires: [] },
  ];
  const onTab = nodes.map((node) => ({ ...node, z: "tab", x: 0, y: 0 }));
  return [{ id: "tab", type: "tab" }, { id: "broker", type: "mqtt-broker", ...broker, cleansession: false }, ...onTab];
}

function settings(databaseUrl: string, connections: number) {
  return `
    const from = require("node:module").createRequire(${JSON.stringify(`${home}/`)});
    const pool = new (from("pg").Pool)({ connectionString: ${JSON.stringify(databaseUrl)}, max: ${connections} });
    const text = "INSERT INTO readings VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)";
    const insert = (values) => pool.query({ name: "insert", text, values });
    async function copy(text) {
      const client = await pool.connect();
      const stream = client.query(from("pg-copy-streams").from("COPY readings FROM STDIN"));
      await require("node:stream/promises").finished(stream.end(text)).finally(() => client.release());
    }
    module.exports = {
      flowFile: "flows.json", httpAdminRoot: false, httpNodeRoot: false, uiHost: "127.0.0.1", credentialSecret: false,
      telemetry: { enabled: false, updateNotification: false }, functionGlobalContext: { copy, insert },
    };`;
}

/** Without `batchTimeoutMs` it writes a row a message. Use it with `await using`. */
export async function startNodeRed(brokerPort: number, databaseUrl: string, batchTimeoutMs?: number) {
  const folder = scratchFolder();
  const server = new ServerProcess();
  writeFileSync(join(folder.path, "flows.json"), JSON.stringify(flow(brokerPort, batchTimeoutMs)));
  // Many connections let PostgreSQL commit single rows in groups.
  writeFileSync(join(folder.path, "settings.js"), settings(databaseUrl, batchTimeoutMs ? 2 : 10));
  const command = ["node", join(home, "node_modules/node-red/red.js"), "--userDir", folder.path];
  await server.start(command, () => server.log.includes("Connected to broker"));
  return { pids: [server.pid], [Symbol.asyncDispose]: () => server.stop("SIGKILL").finally(folder.remove) };
}
