import { addAbortListener } from "node:events";
import { MongoClient, type MongoClientOptions } from "mongodb";
import { errorText } from "../../base/errors.ts";
import { QUERIES_AT_ONCE } from "../../contracts/query/gate.ts";
import type { Outcome, Sink, SinkContext, SubBatch } from "../../contracts/sink.ts";
import { readCertificates } from "../../protocols/tls.ts";
import { isCygnusLayout } from "../cygnus/options.ts";
import { Collections } from "./collections.ts";
import { cygnusLayout } from "./cygnus/layouts.ts";
import { verdictOf } from "./errors.ts";
import { meterClient } from "./metering.ts";
import type { MongodbSinkOptions } from "./options.ts";
import { databaseOf, ownLayout } from "./own-layouts.ts";
import { preparePipeline } from "./query.ts";
import { prepareBson } from "./values.ts";

/** Each sub-batch is a round trip and a wait for the journal, which the server shares between those in flight. */
const SUB_BATCHES_AT_ONCE = 8;
const LONGEST_SELECTION_MS = 3000;
const HEARTBEAT_MS = 600_000;
/** The driver asks after the server every ten seconds, which on a metered link soon costs more than a new connection. */
const LONGEST_IDLE_MS = 120_000;

async function newClient(
  options: MongodbSinkOptions,
  baseFolder: string,
  more?: MongoClientOptions,
): Promise<MongoClient> {
  const { url, user, password, tls, timeout, workers } = options;
  const [, scheme = "", urlUser = "", urlPassword = "", rest = ""] =
    /^(.*?\/\/)(?:([^:@/]*):?([^@/]*)@)?(.*)/.exec(url) ?? [];
  const username = user ?? decodeURIComponent(urlUser);
  const secret = password ?? decodeURIComponent(urlPassword);
  return new MongoClient(scheme + rest, {
    ...(username && { auth: { username, ...(secret && { password: secret }) } }),
    ...(tls && { tls: true, ...(await readCertificates(tls, baseFolder)) }),
    // Only what is in the journal of a majority survives both a crash and an election.
    ...(!/[?&]w=/i.test(rest) && { w: "majority" }),
    // At the driver's 10 s, an idle link costs 270 MB a month. A failed write finds the servers anew in any case.
    ...(!/[?&]heartbeatFrequencyMS=/i.test(rest) && { heartbeatFrequencyMS: HEARTBEAT_MS }),
    journal: true,
    readPreference: "primary",
    retryWrites: false,
    retryReads: false,
    serverSelectionTimeoutMS: Math.min(timeout / 2, LONGEST_SELECTION_MS),
    connectTimeoutMS: timeout,
    socketTimeoutMS: timeout,
    maxPoolSize: workers * SUB_BATCHES_AT_ONCE,
    ...more,
  });
}

export function createMongodbSink(options: MongodbSinkOptions, { baseFolder, log, meter }: SinkContext): Sink {
  const layout = isCygnusLayout(options.layout) ? cygnusLayout(options) : ownLayout(options);
  const collections = new Collections(options, layout, log);
  let link: Promise<MongoClient> | undefined;
  let readLink: Promise<MongoClient> | undefined;
  let usedAtMs = 0;

  async function drop(used: Promise<MongoClient> | undefined): Promise<void> {
    if (link === used) link = undefined;
    if (readLink === used) readLink = undefined;
    await used?.then((client) => client.close()).catch(() => {});
  }

  /** A failure or the deadline drops the client, so that the next call starts afresh and reads renewed certificates. */
  async function withClient<T>(signal: AbortSignal, work: (client: MongoClient) => Promise<T>): Promise<T> {
    signal.throwIfAborted();
    link ??= newClient(options, baseFolder, { monitorCommands: true }).then((client) => meterClient(client, meter));
    const used = link;
    usedAtMs = performance.now();
    const deadline = Promise.withResolvers<never>();
    using _listener = addAbortListener(signal, () => deadline.reject(signal.reason));
    try {
      return await Promise.race([deadline.promise, used.then((client) => client.connect()).then(work)]);
    } catch (error) {
      void drop(used);
      throw error;
    }
  }

  /** Queries share a client of their own, which outlives the failure of one of them. Each has its own time limit. */
  async function reader(): Promise<MongoClient> {
    readLink ??= newClient(options, baseFolder, {
      socketTimeoutMS: 0,
      maxPoolSize: QUERIES_AT_ONCE,
      maxIdleTimeMS: 60_000,
    });
    const used = readLink;
    try {
      return await (await used).connect();
    } catch (error) {
      void drop(used);
      throw error;
    }
  }

  async function write(batches: readonly SubBatch[], signal: AbortSignal): Promise<Outcome[]> {
    const outcomes = new Map<SubBatch, Outcome>();
    const waiting = batches.toReversed();
    async function writeInTurn(client: MongoClient): Promise<void> {
      for (let batch = waiting.pop(); batch; batch = waiting.pop()) {
        try {
          await prepareBson(batch.events, options.layout.includes("column"));
          outcomes.set(batch, await layout.write(batch, (database, name) => collections.open(client, database, name)));
        } catch (error) {
          const verdict = verdictOf(error);
          if (verdict.kind === "unavailable") throw error;
          outcomes.set(batch, verdict);
        }
      }
    }
    let reason = "";
    await withClient(signal, (client) =>
      Promise.all(Array.from({ length: SUB_BATCHES_AT_ONCE }, () => writeInTurn(client))),
    ).catch((error) => {
      reason = errorText(error);
      waiting.length = 0;
    });
    return batches.map((batch) => outcomes.get(batch) ?? { kind: "unavailable", reason });
  }

  return {
    destination: layout.destination,
    readsColumns: !isCygnusLayout(options.layout),
    write,
    check: (signal) =>
      withClient(signal, async (client) => {
        // Unlike a ping, this needs a login on a server that asks for one.
        await client.db("admin").command({ listDatabases: 1, nameOnly: true, authorizedDatabases: true });
        return [];
      }),
    async maintain() {
      if (link && performance.now() - usedAtMs > options.timeout + LONGEST_IDLE_MS) await drop(link);
    },
    query: (plan) => preparePipeline(plan, plan.schema ?? databaseOf(options.url), reader),
    async close() {
      await Promise.all([drop(link), drop(readLink)]);
    },
  };
}
