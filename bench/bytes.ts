// The bytes that each kind of sink puts on the network on its defaults, both ways and with TLS. ONLY=regex picks sinks.
import { setTimeout as sleep } from "node:timers/promises";
import * as v from "valibot";
import { deliveryOptions } from "../src/contracts/delivery-options.ts";
import { retryDelayMs } from "../src/delivery/retrying.ts";
import { LONGEST_WAIT_MS } from "../src/sinks/hub/link.ts";
import { freePort, until } from "../test/support/basics.ts";
import { makeCertificates } from "../test/support/certificates.ts";
import { TestGateway } from "../test/support/gateway.ts";
import { TestProxy } from "../test/support/proxy.ts";
import { readFlags } from "./harness/flags.ts";
import { publish } from "./harness/load.ts";
import { type MeteredStore, STORES } from "./harness/metered-stores.ts";
import { atMost, heading, shown } from "./harness/report.ts";
import { DEVICES, standardInput, standardReadings } from "./standard-reading.ts";

const { readings, seconds } = readFlags({ readings: 50_000, seconds: 360 });
const LIVE_DEVICES = 20;
/** Every table exists by then, and every device's name has been sent. */
const WARM_UP_SECONDS = 32;
const [DAY_MS, DAYS] = [86_400_000, 30];
/** What a live PostgreSQL sink took in the first release. */
const RELEASED_POSTGRES_BYTES = 2114;

using certificates = makeCertificates();
await using cleanUp = new AsyncDisposableStack();

/** A gateway whose sinks each go through a proxy that counts. */
async function startSite(stores: [string, MeteredStore][], secret?: string) {
  const [mqttPort, httpPort] = [await freePort(), await freePort()];
  const links: TestProxy[] = [];
  for (const [, { port }] of stores) links.push(await TestProxy.start(port));
  const sinks = stores.map(([, { sink }], at) => [
    `sink${at}`,
    { ...sink(links[at].port, secret), tls: { ca: certificates.ca } },
  ]);
  const sources = {
    devices: { type: "mqtt-listener", port: mqttPort, inputs: [standardInput] },
    web: { type: "http", port: httpPort },
  };
  const gateway = await TestGateway.start({ gatewayId: "plant-7", sources, sinks: Object.fromEntries(sinks) });
  const each = (work: (sink: string) => Promise<unknown>) => Promise.all(sinks.map(([name]) => work(name as string)));
  return {
    mqttPort,
    links,
    drained: () => each((sink) => gateway.drained(sink, 900_000)),
    ask: (action: string) =>
      each(async (sink) => (await gateway.admin(`/v1/sinks/${sink}/${action}`, { method: "POST" })).text()),
    async send({ entityType, entityId, body }) {
      const url = `http://127.0.0.1:${httpPort}/ingest/${entityType}/${entityId}`;
      await (await fetch(url, { method: "POST", body: JSON.stringify(body) })).text();
    },
    /** The function that it gives tells what has passed since, divided by a number. */
    meter() {
      const before = links.map(({ counts }) => counts);
      return (divisor: (at: number) => number) =>
        links.map(({ counts }, at) =>
          ["bytes", "withHeaders"].map((key) => (counts[key] - before[at][key]) / divisor(at)),
        );
    },
    async [Symbol.asyncDispose]() {
      await gateway.remove();
      for (const link of links) await link[Symbol.asyncDispose]();
    },
  };
}

async function backlog(stores) {
  await using site = await startSite(stores);
  await site.ask("pause");
  await publish(site.mqttPort, readings);
  const passed = site.meter();
  await site.ask("resume");
  await site.drained();
  return passed(() => readings);
}

async function live(stores) {
  await using site = await startSite(stores);
  const [readingAt, startedMs] = [standardReadings(), performance.now()];
  let passed = site.meter();
  for (let second = 0; second < WARM_UP_SECONDS + seconds; second++) {
    if (second === WARM_UP_SECONDS) passed = site.meter();
    await site.send(readingAt((second % LIVE_DEVICES) + DEVICES * Math.floor(second / LIVE_DEVICES)));
    await sleep(Math.max(0, startedMs + 1000 * (second + 1) - performance.now()));
  }
  const figures = passed(() => seconds);
  // A sink that had fallen behind would look cheap.
  await site.drained();
  return figures;
}

/** In MB a month. */
async function idle(stores) {
  await using site = await startSite(stores);
  await site.send(standardReadings()(0));
  await sleep(WARM_UP_SECONDS * 1000);
  const passed = site.meter();
  await sleep(seconds * 1000);
  return passed(() => (1e6 * seconds * 1000) / (DAYS * DAY_MS));
}

function attemptsADay(bytes: number) {
  const parts = { options: v.parse(deliveryOptions, { retry: { backOff: true } }), random: () => 0.5 };
  let attempts = 1;
  for (let ms = 0; ms < DAY_MS; attempts++) ms += retryDelayMs(parts, attempts, { bytes, wasAnswered: true });
  return attempts;
}

/** In MB a day: the measured bytes of one connection, times the attempts that the retry schedule makes in a first day. */
async function refusing(stores) {
  await using site = await startSite(stores, "outdated");
  await publish(site.mqttPort, 5000);
  await until(
    "each sink to have been refused",
    () => site.links.every(({ counts }) => counts.connections > 0),
    900_000,
  );
  await sleep(4000);
  const [passed, before] = [site.meter(), site.links.map(({ counts }) => counts.connections)];
  const retries = 5;
  for (let retry = 0; retry < retries; retry++) await site.ask("resume").then(() => sleep(500));
  await site.ask("pause");
  const isHub = (at: number) => stores[at][0] === "hub";
  return passed((at) => (isHub(at) ? site.links[at].counts.connections - before[at] : retries)).map((attempt, at) => {
    const attempts = attemptsADay(attempt[1]) + (isHub(at) ? DAY_MS / LONGEST_WAIT_MS.refusing : 0);
    return attempt.map((bytes) => (bytes * attempts) / 1e6);
  });
}

heading(`Bytes for ${shown(readings)} standard readings from a backlog, and for ${seconds} s of one a second`);
const stores: [string, MeteredStore][] = [];
for (const [name, start] of Object.entries(STORES)) {
  if (new RegExp(process.env.ONLY ?? "").test(name)) stores.push([name, await start(certificates, cleanUp)]);
}
const hub = stores.findIndex(([name]) => name === "hub");
// A hub takes one connection from a site at a time, so the idle site has a hub of its own.
const idleStores = hub < 0 ? stores : stores.with(hub, ["hub", await STORES.hub(certificates, cleanUp)]);
const figures: Record<string, number[][]> = {
  "backlog, a reading": await backlog(stores),
  "refusing, MB a day": await refusing(stores),
};
[figures["live, a reading"], figures["idle, MB a month"]] = await Promise.all([live(stores), idle(idleStores)]);

console.log("\nWith TLS, and in brackets also with TCP/IP headers:");
const cellsOf = (at: number) =>
  Object.entries(figures).map(([title, rows]) => [title, `${shown(rows[at][0])} (${shown(rows[at][1])})`]);
console.table(Object.fromEntries(stores.map(([name], at) => [name, Object.fromEntries(cellsOf(at))])));
if (hub >= 0) {
  atMost("hub, live", figures["live, a reading"][hub][0], 30);
  atMost("hub, backlog", figures["backlog, a reading"][hub][0], 10);
  atMost("hub, idle, with headers", figures["idle, MB a month"][hub][1], 10);
}
atMost(
  "the costliest refusing store, with headers",
  Math.max(...figures["refusing, MB a day"].map((row) => row[1])),
  3,
);
const postgres = stores.findIndex(([name]) => name === "postgres");
if (postgres >= 0)
  atMost("postgres, live", figures["live, a reading"][postgres][0], Math.floor(RELEASED_POSTGRES_BYTES / 3));
