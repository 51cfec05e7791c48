// Keeps one courier at work for each configured sink, and never two.
import { isDeepStrictEqual } from "node:util";
import type { Config } from "../config/load.ts";
import type { Core } from "../core.ts";
import { Courier } from "../delivery/courier.ts";
import { helperFor } from "../delivery/helper/helper.ts";
import { errorText } from "../errors.ts";
import type { Log } from "../log.ts";
import { systemClock as clock } from "../runtime/clock.ts";
import { isLocalUrl } from "../sinks/libsql/options.ts";
import { createSink } from "../sinks/registry.ts";

/** How long a replaced sink may take over the write that it has begun. */
const HANDOVER_GRACE_MS = 5000;

export class Couriers {
  readonly current = new Map<string, Courier>();
  /** Those that still finish a write, each with its sink's name. */
  private readonly leaving = new Map<Courier, { name: string; gone: Promise<void> }>();
  private readonly local = new WeakSet<Courier>();

  constructor(
    private readonly core: Core,
    private readonly log: Log,
  ) {}

  async start(): Promise<void> {
    for (const [name, courier] of await this.prepare(this.core.config, undefined)) {
      this.current.set(name, courier);
      await courier.start();
    }
    this.warnOfBacklogs([...this.core.channel.ledger.sinks.keys()]);
  }

  /** Makes the couriers of the sinks that are new or changed. Nothing is opened or started, so they can be dropped. */
  async prepare(next: Config, running: Config | undefined): Promise<Map<string, Courier>> {
    const { core } = this;
    const { channel, traffic } = core;
    const onAnswer = traffic.countWrites.bind(traffic);
    const ownRedact = next.redact;
    const redact = (text: string) => core.config.redact(ownRedact(text));
    const couriers = new Map<string, Courier>();
    for (const [name, options] of Object.entries(next.sinks)) {
      if (isDeepStrictEqual(options, running?.sinks[name])) continue;
      const log = this.log.child(`sink ${name}`);
      const context = { name, baseFolder: next.baseFolder, log, drainedEpochs: channel.store.drainedEpochs };
      const sink = await createSink(options, context).catch((error: unknown) => {
        throw new Error(`sink "${name}": ${ownRedact(errorText(error))}`);
      });
      const helper = helperFor({ name, baseFolder: next.baseFolder, options }, { channel, traffic, log });
      const parts = { name, sink, helper, options, channel, clock, log, random: Math.random, redact, onAnswer };
      const courier = new Courier(parts);
      if (options.type === "file" || (options.type === "libsql" && isLocalUrl(options.url))) this.local.add(courier);
      couriers.set(name, courier);
    }
    return couriers;
  }

  /** Call it once the new configuration is in force. The handovers go on in the background. */
  swap(prepared: ReadonlyMap<string, Courier>): void {
    const removed = [...this.current.keys()].filter((name) => !Object.hasOwn(this.core.config.sinks, name));
    for (const name of [...removed, ...prepared.keys()]) this.dismiss(name);
    // A local store has one writer, and may have passed from one name to another.
    const localOnes = [...this.leaving].flatMap(([courier, { gone }]) => (this.local.has(courier) ? [gone] : []));
    for (const [name, courier] of prepared) {
      this.current.set(name, courier);
      courier.startAfter(Promise.all([this.gone(name), ...(this.local.has(courier) ? localOnes : [])]));
    }
    void Promise.all(removed.map((name) => this.gone(name))).then(() => this.warnOfBacklogs(removed));
  }

  /** Resolves once no former courier of this sink touches its events any more. */
  async gone(sink: string): Promise<void> {
    await Promise.all([...this.leaving.values()].flatMap(({ name, gone }) => (name === sink ? [gone] : [])));
  }

  async stop(graceMs: number): Promise<void> {
    await Promise.all([...this.leaving.keys(), ...this.current.values()].map((courier) => courier.stop(graceMs)));
  }

  private dismiss(name: string): void {
    const courier = this.current.get(name);
    if (!courier) return;
    this.current.delete(name);
    const gone = courier.retire(HANDOVER_GRACE_MS).then(() => void this.leaving.delete(courier));
    this.leaving.set(courier, { name, gone });
  }

  private warnOfBacklogs(names: readonly string[]): void {
    for (const name of names) {
      const { queued, parked } = this.core.channel.counts(name);
      if (this.current.has(name) || queued + parked === 0) continue;
      this.log.warn(
        `sink "${name}" is no longer configured, and its ${queued + parked} events are kept: ` +
          'see "cygnet channel move" and "cygnet channel forget"',
      );
    }
  }
}
