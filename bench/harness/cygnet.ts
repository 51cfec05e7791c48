// cygnet as the benchmarks run it: one source, and one PostgreSQL sink.
import { cpSync } from "node:fs";
import { join } from "node:path";
import { freePort, until } from "../../test/support/basics.ts";
import { TestGateway } from "../../test/support/gateway.ts";
import { standardInput } from "../standard-reading.ts";
import { publishFor, warmUpSeconds } from "./load.ts";
import { type Database, expectCount } from "./store.ts";
import { meter, secondsSince } from "./usage.ts";

const DRAIN_TIMEOUT_MS = 600_000;

/** Where a run ends with its last row, the default of a second for the last batch would be much of the run. */
export const BATCH_TIMEOUT_MS = 250;

export interface Setup {
  /** Options of the source, which is an MQTT listener unless they say otherwise. */
  source?: { type: string; url?: string };
  sink?: object;
  channel?: object;
  rules?: object[];
  /** A data folder to start from a copy of. */
  copyOf?: string;
  /** Replaces the program. */
  command?: string[];
  /** Of the load's MQTT: 4 or 5. */
  protocolVersion?: number;
}

/** Without `url` the store is offline. Use it with `await using`. */
export async function startCygnet(url: string | undefined, setup: Setup = {}) {
  const { source = { type: "mqtt-listener" }, sink, channel, rules, copyOf, command } = setup;
  const port = await freePort();
  const inputs = source.type === "http" ? undefined : [standardInput];
  const storeUrl = url ?? `postgres://postgres@127.0.0.1:${await freePort()}/offline`;
  const config = {
    channel,
    rules: rules && "rules.json",
    sources: { devices: { ...source, inputs, port: source.url ? undefined : port } },
    sinks: { history: { type: "postgres", url: storeUrl, ...sink } },
  };
  const gateway = await TestGateway.prepare(config, rules && { "rules.json": JSON.stringify({ rules }) });
  const dataFolder = join(gateway.folder.path, "data");
  try {
    if (copyOf) cpSync(copyOf, dataFolder, { recursive: true });
    await gateway.start({ command });
    await until("cygnet to be ready", async () => (await gateway.admin("/readyz")).ok);
  } catch (error) {
    await gateway.remove();
    throw error;
  }
  const { pid } = gateway.process.child;
  const drained = () => gateway.drained("history", DRAIN_TIMEOUT_MS);
  return {
    gateway,
    port,
    pid,
    pids: [pid],
    dataFolder,
    drained,
    sinkStatus: async () => (await gateway.status()).sinks.history,
    async tellSink(action: "pause" | "resume") {
      const response = await gateway.admin(`/v1/sinks/history/${action}`, { method: "POST" });
      if (!response.ok) throw new Error(`cannot ${action} the sink: ${await response.text()}`);
    },
    async expectDelivered(database: Database, readings: number) {
      await drained();
      expectCount("rows", await database.countRows(), readings);
    },
    [Symbol.asyncDispose]: () => gateway.remove(),
  };
}

/** Rows a second under full load, from the first publish until the last row is committed, after a warm-up. */
export async function deliveryRate(database: Database, seconds: number, setup: Setup = {}) {
  const sink = { batch: { timeout: BATCH_TIMEOUT_MS }, ...setup.sink };
  await using cygnet = await startCygnet(database.url, { ...setup, sink });
  const warmUp = await publishFor(cygnet.port, warmUpSeconds(seconds), setup.protocolVersion);
  await cygnet.drained();
  const finish = meter(cygnet);
  const { sent, startedAtMs } = await publishFor(cygnet.port, seconds, setup.protocolVersion);
  await cygnet.drained();
  const run = finish(sent, secondsSince(startedAtMs));
  await cygnet.expectDelivered(database, warmUp.sent + sent);
  return run;
}
