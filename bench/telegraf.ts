// The standard reading into PostgreSQL by each way in, through cygnet and through Telegraf. Neither makes an index.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { root } from "../test/support/programs.ts";
import { barChart } from "./harness/chart.ts";
import { BATCH_TIMEOUT_MS, startCygnet } from "./harness/cygnet.ts";
import { readFlags } from "./harness/flags.ts";
import { notifyFor, publish } from "./harness/load.ts";
import {
  atLeast,
  atMost,
  crashLosses,
  heading,
  machine,
  median,
  runInTurn,
  shown,
  tabulate,
} from "./harness/report.ts";
import { rowsPerSecond } from "./harness/rows.ts";
import { newDatabase, startPostgres } from "./harness/store.ts";
import { startMosquitto } from "./peers/brokers.ts";
import { IN_FLIGHT, startTelegrafBehind, startTelegrafListening } from "./peers/telegraf.ts";

const CONNECTIONS = 200;

const flags = readFlags({ readings: 500_000, seconds: 6, chart: false, telegraf: "telegraf" });
const { readings, seconds, rounds, chart } = flags;
// No package registry has it, so it is the user's own.
const telegraf = Bun.which(flags.telegraf);
if (!telegraf) {
  console.log("skipping the comparison with Telegraf: put telegraf on PATH, or give --telegraf PROGRAM");
  process.exit(0);
}

const sink = { indexes: false, batch: { timeout: BATCH_TIMEOUT_MS } };
const byMqtt = (port: number) => (share: number) => publish(port, Math.ceil(share * readings));
const byHttp = (port: number) => (share: number) => notifyFor(port, share * seconds, CONNECTIONS);

async function throughCygnet(type: string, send: typeof byMqtt) {
  await using database = await newDatabase(postgres);
  await using cygnet = await startCygnet(database.url, { sink, source: { type } });
  return await rowsPerSecond(database, cygnet, send(cygnet.port));
}

async function behindMosquitto(start) {
  await using database = await newDatabase(postgres);
  await using broker = await startMosquitto(IN_FLIGHT);
  await using reader = await start(broker, database.url);
  return await rowsPerSecond(database, { pids: [...broker.pids, ...reader.pids] }, byMqtt(broker.port));
}

const MQTT = "MQTT: cygnet";
const FASTEST = "MQTT: Mosquitto and Telegraf at QoS 0";
const BEHIND = "MQTT: Mosquitto and cygnet";
const SESSION = "MQTT: Mosquitto and Telegraf with a session";
const HTTP = "HTTP: cygnet";
const IN_MEMORY = "HTTP: Telegraf, in memory";

heading(`${shown(readings)} readings by MQTT, and ${shown(seconds)} s of NGSI by HTTP, into PostgreSQL`);
await using postgres = await startPostgres();
const runs = await runInTurn("rows/s", rounds, {
  [MQTT]: () => throughCygnet("mqtt-listener", byMqtt),
  [FASTEST]: () => behindMosquitto(({ port }, url) => startTelegrafBehind(telegraf, port, url, false)),
  [BEHIND]: () =>
    behindMosquitto((broker, url) => startCygnet(url, { sink, source: { type: "mqtt-client", url: broker.url } })),
  [SESSION]: () => behindMosquitto(({ port }, url) => startTelegrafBehind(telegraf, port, url, true)),
  [HTTP]: () => throughCygnet("http", byHttp),
  async [IN_MEMORY]() {
    await using database = await newDatabase(postgres);
    await using listener = await startTelegrafListening(telegraf, database.url);
    return await rowsPerSecond(database, listener, byHttp(listener.port));
  },
});
const rates = tabulate("rows/s", runs);

for (const [name, own, peer, least] of [
  ["HTTP, against Telegraf in memory", HTTP, IN_MEMORY, 1],
  ["MQTT, against Telegraf's fastest", MQTT, FASTEST, 2],
  ["behind Mosquitto, against Telegraf with a session", BEHIND, SESSION, 1.5],
]) {
  const ratios = runs[own].map(({ value }, round) => value / runs[peer][round].value);
  atLeast(`${name}, from ${shown(Math.min(...ratios))} to ${shown(Math.max(...ratios))}`, median(ratios), least);
}
atMost(
  "peak MB at full load",
  Math.max(...[MQTT, HTTP].flatMap((name) => runs[name].map((run) => run.peakMegabytes))),
  150,
);
console.log("Every row was counted.");
crashLosses("Mosquitto", "Telegraf");

if (chart) {
  const path = join(root, "docs/internals/throughput.svg");
  writeFileSync(
    path,
    barChart("Rows a second into PostgreSQL", Object.entries(rates), `Median of ${rounds} on ${machine}`),
  );
  console.log(`The chart is in ${path}`);
}
