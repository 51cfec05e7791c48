import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileProblem } from "../base/document/document.ts";
import { CONFIG_FLAG, JSON_FLAG, parseCall, report } from "./command.ts";

export const help = `Usage: cygnet init [--config FILE] [--json]

Writes a commented configuration, by default ./cygnet.json, and routing/rules.json beside it. Both run as they are.
It never overwrites a file.

Example: cygnet init --config /etc/cygnet/cygnet.json`;

const RULES_FILE = "routing/rules.json";

const CONFIGURATION = `// cygnet's configuration. "cygnet check" tells of any mistake, with its line.
// Text may read the environment as \${NAME} or \${NAME:-default}, and a file as \${file:PATH}.
// Relative paths start at this file's folder.
{
  // Names this gateway in every event. By default the host name.
  // "gatewayId": "plant-7",

  // Events wait here until each of their sinks has them. When it is full, "block" stops acknowledging,
  // and "drop-oldest" discards.
  "channel": { "path": "data/channel.db", "maxBytes": "1GB", "whenFull": "block" },

  // The console, the API and /metrics. Like every listener, it needs "token" or "users" on another "host".
  "admin": { "host": "127.0.0.1", "port": 5080 },

  "log": { "level": "info", "format": "text" },

  // Sends the status to the sinks as an event.
  // "heartbeat": { "interval": "1m" },

  "sources": {
    // curl -d '{"temperature":21.5}' http://127.0.0.1:5050/ingest/Room/room1
    "web": { "type": "http", "host": "127.0.0.1", "port": 5050 },

    // mosquitto_pub -q 1 -t site/Room/room1 -m '{"temperature":21.5}'
    "devices": {
      "type": "mqtt-listener",
      "host": "127.0.0.1",
      "port": 1883,
      // The first input that matches says how a topic is read.
      "inputs": [{ "match": "site/{entityType}/{entityId}" }, { "match": "#", "entityId": "{topic}" }],
    },

    // "zigbee": { "type": "mqtt-client", "url": "mqtt://broker.lan", "inputs": [{ "match": "zigbee2mqtt/{entityId}" }] },
    // "exports": { "type": "spool", "path": "inbox", "inputs": [{ "match": "{entityId}.csv" }] },
  },

  "rules": "${RULES_FILE}",

  "sinks": {
    "local": { "type": "libsql", "url": "file:data/history.db", "retention": { "maxBytes": "1GB" } },

    // "history": { "type": "postgres", "url": "\${DATABASE_URL}" },
    // "hook": { "type": "http", "url": "https://example.org/events" },
    // "archive": { "type": "file", "path": "archive" },
  },
}
`;

const RULES = `// Rules rename, route and drop events before they are stored. The first that matches wins, unless it says
// "continue": true. A pattern must match its whole field.
{
  "rules": [
    // { "name": "test rigs", "when": { "entityType": "Test.*" }, "drop": true },
    // { "name": "short names", "attributes": [{ "name": "temp", "rename": "temperature" }] },
  ],

  // "cygnet test" checks that each of these messages becomes what it expects.
  "examples": [
    {
      "name": "a room's reading",
      "topic": "site/Room/room1",
      "body": { "temperature": 21.5 },
      "expect": [{ "entityType": "Room", "entityId": "room1", "attrs": { "temperature": 21.5 } }],
    },
  ],
}
`;

function create(path: string, text: string): string {
  try {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, text, { flag: "wx" });
    return path;
  } catch (error) {
    throw new Error(`cannot write ${path}: ${fileProblem(error)}`);
  }
}

export async function run(args: string[]): Promise<number> {
  const { values } = parseCall(args, { ...CONFIG_FLAG, ...JSON_FLAG });
  const { config: file = "cygnet.json" } = values;
  if (existsSync(file)) throw new Error(`${file} exists already: move it away, or name another file with --config`);
  const rules = join(dirname(file), RULES_FILE);
  const written = [...(existsSync(rules) ? [] : [create(rules, RULES)]), create(file, CONFIGURATION)];
  const flag = values.config === undefined ? "" : ` --config ${file}`;
  report(values.json, { written }, [
    ...written.map((path) => `wrote ${path}`),
    `Start it with "cygnet run${flag}", feed it with "cygnet simulate${flag}", and open http://127.0.0.1:5080/`,
  ]);
  return 0;
}
