// One hub with 1,000 sites, each with its own password, over TLS: connected, and then all coming back with backlogs.
// The sites are real `hub` sinks, which all run in this process.
import { setTimeout as sleep } from "node:timers/promises";
import * as v from "valibot";
import { createLog } from "../src/base/log.ts";
import { instantFromMs } from "../src/event/time.ts";
import { hubSinkOptions } from "../src/sinks/hub/options.ts";
import { createHubSink } from "../src/sinks/hub/sink.ts";
import { freePort, until } from "../test/support/basics.ts";
import { makeCertificates } from "../test/support/certificates.ts";
import { TestGateway } from "../test/support/gateway.ts";
import { readFlags } from "./harness/flags.ts";
import { atMost, heading, shown } from "./harness/report.ts";
import { expectCount, newDatabase, startPostgres } from "./harness/store.ts";
import { peakBytes, residentBytes, secondsSince } from "./harness/usage.ts";
import { DEVICES, standardReadings } from "./standard-reading.ts";

const { sites: count, readings } = readFlags({ sites: 1000, readings: 1000 });
const DEVICES_A_SITE = 20;
const PATIENCE_MS = 900_000;

heading(`${shown(count)} sites, each with a backlog of ${shown(readings)} readings, into PostgreSQL`);
using certificates = makeCertificates();
await using postgres = await startPostgres();
await using database = await newDatabase(postgres);
const users = Object.fromEntries(Array.from({ length: count }, (_, at) => [`site-${at}`, crypto.randomUUID()]));
const port = await freePort();
await using hub = await TestGateway.start({
  sources: { sites: { type: "edges", port, tls: certificates.server, users } },
  sinks: { history: { type: "postgres", url: database.url } },
});

const figures = { oldestSeconds: 3600, secondsUntilFull: null, monthBytes: 1e6, version: "bench", queued: readings };
const report = {
  ...figures,
  troubles: [],
  alarms: [],
  takesRules: false,
  rulesHash: null,
  refusedRulesHash: null,
  rulesProblem: null,
};
const context = {
  name: "hub",
  baseFolder: ".",
  log: createLog({ level: "off" }),
  site: { report: async () => report },
};
const sinks = Object.entries(users).map(([user, password]) => {
  const options = {
    type: "hub",
    url: `wss://127.0.0.1:${port}`,
    user,
    password,
    tls: { ca: certificates.ca },
    timeout: "2m",
  };
  return createHubSink(v.parse(hubSinkOptions, options), { ...context, gatewayId: user } as never);
});

// The sites share one list of readings, which spares this process a million of them.
const readingAt = standardReadings();
const backlog = Array.from({ length: readings }, (_, at) => {
  const { entityType, entityId, body } = readingAt((at % DEVICES_A_SITE) + DEVICES * Math.floor(at / DEVICES_A_SITE));
  const time = instantFromMs(Date.now() - 1000 * (readings - at));
  const attrs = Object.entries(body).map(([name, value]) => ({ name, value }));
  const names = { gateway: "site", service: "default", servicePath: "/", entityType, entityId };
  return { ...names, sequence: at + 1, eventId: `0-${at + 1}`, time, receivedAt: time, attrs };
});

const never = new AbortController().signal;
const connected = async () =>
  (await (await hub.admin("/v1/sites")).json()).sites.filter((site) => site.connected).length;
for (const sink of sinks) void sink.maintain(never);
// Asking is work for the hub too, so it is done seldom.
await until("every site to connect", async () => (await sleep(1000).then(connected)) === count, PATIENCE_MS);
const connectedBytes = residentBytes(hub.process.child.pid);
atMost("MB with all connected", connectedBytes / 1e6, 512);

await hub.stop("SIGKILL");
await hub.start();
const startedMs = performance.now();
const batch = {
  destination: { key: "hub", names: {} },
  stream: { epoch: "0", sink: "hub", destination: "hub" },
  events: backlog,
};
const isWritten = async (sink) => (await sink.write([batch], new AbortController().signal))[0].kind === "written";
await Promise.all(sinks.map((sink) => until("a site's backlog", () => isWritten(sink), PATIENCE_MS)));
console.log(`After a restart of the hub, all backlogs were synced there in ${shown(secondsSince(startedMs))} s.`);
await hub.drained("history", PATIENCE_MS);
expectCount("rows", await database.countRows(), count * readings);
expectCount("connected sites", await connected(), count);
const peak = peakBytes(hub.process.child.pid);
await Promise.all(sinks.map((sink) => sink.close()));

atMost("peak MB while all come back with their backlogs", peak / 1e6, 512);
