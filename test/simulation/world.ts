// The real channel and delivery code, on a database in memory, a simulated clock and simulated stores.
import * as v from "valibot";
import { createLog } from "../../src/base/log.ts";
import { Meter } from "../../src/base/meter.ts";
import { Channel } from "../../src/channel/channel.ts";
import { ChannelDb } from "../../src/channel/channel-db.ts";
import { Committer } from "../../src/channel/committer.ts";
import { Connection } from "../../src/channel/database.ts";
import { type LetterRow, letterOf } from "../../src/channel/dead-letters.ts";
import { type Hold, heldSequences } from "../../src/channel/holds.ts";
import { ledgerFromJson, ledgerToJson } from "../../src/channel/ledger.ts";
import { migrate } from "../../src/channel/schema.ts";
import { contentOf, findSegment } from "../../src/channel/segments.ts";
import { planSpace, type SpacePlan } from "../../src/channel/space.ts";
import { ChannelStore } from "../../src/channel/store.ts";
import { deliveryOptions } from "../../src/contracts/delivery-options.ts";
import { SinkRunner } from "../../src/delivery/sink-runner.ts";
import { decodeSegment } from "../../src/event/segment-text.ts";
import { instantFromMs } from "../../src/event/time.ts";
import { eventOf, replayLetters } from "../../src/intake/replay.ts";
import { seededRandom } from "../support/basics.ts";
import { SimulatedClock } from "./clock.ts";
import { type Kind, numberOf, SimulatedStore } from "./store.ts";

class FlakyConnection extends Connection {
  failsCommit = () => false;

  override run(sql, ...values) {
    if (sql === "COMMIT" && this.failsCommit())
      throw Object.assign(new Error("disk I/O error"), { code: "SQLITE_IOERR" });
    super.run(sql, ...values);
  }
}

// One database serves every world in turn, which spares each the schema and the preparing of statements.
const db = new FlakyConnection(":memory:");
db.exec("PRAGMA page_size = 512");
migrate(db);

export interface Setup {
  /** Delivery options as in a configuration file, and the `kind` of the store. */
  sinks: Record<string, { kind?: Kind; whenFull?: string; [option: string]: unknown }>;
  plan?: Partial<SpacePlan>;
  seed?: number;
  commitIntervalMs?: number;
  /** As if a rule could make events urgent. */
  expectsUrgent?: boolean;
}

const redact = (text: string) => text;

export class World {
  readonly clock = new SimulatedClock();
  readonly stores: Record<string, SimulatedStore> = {};
  /** For each sink, the numbers of the readings that were acknowledged. */
  readonly acknowledged: Record<string, number[]> = {};
  readonly logged: string[] = [];
  readonly db = db;
  diskFailureRate = 0;
  isClockSet = true;
  sent = 0;
  channelDb: ChannelDb;
  channel: Channel;
  committer: Committer;
  runners: Record<string, SinkRunner>;
  private readonly random: () => number;
  private run = { isAlive: false };
  private epochs = 0;

  private constructor(readonly setup: Setup) {
    this.random = seededRandom(setup.seed ?? 0);
    db.failsCommit = () => this.random() < this.diskFailureRate;
    for (const table of ["ledger", "segments", "holds", "dead_letters", "state", "staged"])
      db.run(`DELETE FROM ${table}`);
  }

  static async start(setup: Setup) {
    const world = new World(setup);
    await world.restart();
    return world;
  }

  /** A SIGKILL and a new start: nothing of the old run ever happens again, but the stores finish what they got. */
  async restart() {
    this.run.isAlive = false;
    const run = { isAlive: true };
    this.run = run;
    const after = (delayMs, callback) => this.clock.after(delayMs, () => run.isAlive && callback());
    const clock = { monotonicMs: this.clock.monotonicMs, wallMs: this.clock.wallMs, after };
    const log = createLog({ level: "info", clock, write: (line) => this.logged.push(line) });
    const channel = this.openChannel(after);
    const { commitIntervalMs = 0 } = this.setup;
    this.channel = channel;
    this.committer = new Committer({ channel, clock, log, commitIntervalMs, newEpoch: () => `e${++this.epochs}` });
    this.runners = {};
    for (const [name, { kind, ...given }] of Object.entries(this.setup.sinks)) {
      this.stores[name] ??= new SimulatedStore(this.clock, kind);
      this.acknowledged[name] ??= [];
      const sink = this.stores[name].sink();
      const write = (batches, signal) => (run.isAlive ? sink.write(batches, signal) : new Promise<never>(() => {}));
      const options = v.parse(deliveryOptions, given);
      const parts = { name, sink: { ...sink, write }, options, channel, clock, log, random: this.random, redact };
      this.runners[name] = new SinkRunner({
        ...parts,
        meter: new Meter(),
        lastWriteWins: kind === "values",
        expectsUrgent: () => this.setup.expectsUrgent === true,
        isClockSet: () => this.isClockSet,
      });
      void this.runners[name].start();
    }
    await this.clock.advance(0);
  }

  private openChannel(after) {
    const plan = { ...planSpace(1e9, 1e8), ...this.setup.plan };
    const disk = {
      configured: plan,
      plan: () => plan,
      relieve: () => false,
      isWalPastShare: () => false,
      committed() {},
      setAside: () => "aside",
    };
    const { sinks } = this.setup;
    const channelDb = new ChannelDb(db, disk, this.clock.wallMs);
    const store = new ChannelStore(
      channelDb,
      Object.keys(sinks).filter((name) => sinks[name].whenFull === "drop-oldest"),
    );
    this.channelDb = channelDb;
    // A call and its answer each take time, so a crash can fall before the commit or between it and the answer.
    const invoke = (method, args) =>
      new Promise<never>((resolve, reject) =>
        after(1, () => {
          try {
            const answer = { result: store[method](...args), ledger: ledgerFromJson(ledgerToJson(channelDb.ledger)) };
            after(1, () => resolve(answer as never));
          } catch (error) {
            after(1, () => reject(error));
          }
        }),
      );
    return new Channel(invoke, structuredClone(channelDb.ledger));
  }

  /** Sends one message, with a numbered reading for each table named, and `more` in each. Settles when it is answered. */
  send(tables: string[], { to = Object.keys(this.setup.sinks), padding = "", canWait = true, more = {} } = {}) {
    const numbers = tables.map(() => ++this.sent);
    const entries = tables.map((entityType, index) => {
      const attrs = [
        { name: "n", value: numbers[index] },
        { name: "padding", value: padding },
      ];
      const reading = {
        service: "default",
        servicePath: "/",
        entityId: `device${numbers[index] % 2}`,
        entityType,
        attrs,
        ...more,
      };
      return { reading, gateway: "test", receivedAt: instantFromMs(this.clock.wallMs()), to };
    });
    return this.committer.commit({ entries, bytes: 100 }, { canWait }, true).then(
      () => {
        for (const sink of to) this.acknowledged[sink].push(...numbers);
        return true;
      },
      () => false,
    );
  }

  replay(filter = {}) {
    const { channel, committer } = this;
    return replayLetters({ channel, committer, intakes: new Map(), sinks: Object.keys(this.stores), redact }, filter);
  }

  counts(sink: string) {
    return this.channelDb.ledger.sinks.get(sink) ?? this.channel.counts(sink);
  }

  /** The events queued or parked for a sink, read from the database. */
  held(sink: string) {
    return db.all<Hold>("SELECT * FROM holds WHERE sink = ?", sink).flatMap((hold) => {
      const { text, epoch, sequences } = contentOf(findSegment({ db }, hold.segment));
      const held = heldSequences(hold);
      return decodeSegment(text, epoch, sequences).filter((event) => held.includes(event.sequence));
    });
  }

  dead(sink: string) {
    const letters = db.all<LetterRow>("SELECT * FROM dead_letters WHERE sink = ?", sink).map(letterOf);
    return letters.map((letter) => ({ number: numberOf(eventOf(letter as never)), reason: letter.reason }));
  }

  segmentCount() {
    return db.first<{ count: number }>("SELECT count(*) AS count FROM segments").count;
  }
}
