// A store in memory, with every way of failing that delivery has to cope with.

import { sleep } from "../../src/base/clock.ts";
import { currentMeter } from "../../src/base/meter.ts";
import { type Outcome, type Priority, type Sink, type SubBatch, WRITTEN } from "../../src/contracts/sink.ts";
import type { Event } from "../../src/event/event.ts";
import type { SimulatedClock } from "./clock.ts";

export type Kind = "sql" | "bulk" | "objects" | "values";
export type Link = "up" | "down" | "refusing" | "silent" | "losing replies" | "committing late";

export const numberOf = (event: Event) => event.attrs[0].value as number;

/** What a write costs on the link. A refusal also costs a TLS handshake. */
const BYTES = { event: 150, request: 400, reply: 200, handshake: 7000 };

export class SimulatedStore {
  link: Link = "up";
  readonly denied = new Set<string>();
  /** The numbers of the readings that it rejects. */
  readonly poison = new Set<number>();
  largestBatch = Number.POSITIVE_INFINITY;
  latencyMs = 5;
  bytesPerSecond = Number.POSITIVE_INFINITY;
  /** All that has passed its link. */
  bytes = 0;
  retryAfterMs: number | undefined;
  tableOf = (event: Event) => event.entityType;

  readonly rows: { table: string; event: Event; priority?: Priority; stream: string }[] = [];
  readonly writes: { atMs: number; sizes: number[] }[] = [];
  mostAtOnce = 0;
  private readonly marks = new Map<string, number>();
  /** Transactions still open on connections that their client has given up on. */
  private readonly open = new Set<Promise<unknown>>();
  private atOnce = 0;

  private readonly objects = new Set<string>();

  /**
   * A SQL store keeps marks, a bulk API answers for each event, and an object store overwrites by name. In a store of
   * values, each entity's last write wins.
   */
  constructor(
    private readonly clock: SimulatedClock,
    readonly kind: Kind = "sql",
  ) {}

  numbers(table?: string) {
    return this.rows.filter((row) => (table ?? row.table) === row.table).map((row) => numberOf(row.event));
  }

  heal() {
    this.link = "up";
    this.denied.clear();
    this.poison.clear();
  }

  sink(): Sink {
    const readMark = async (stream) => {
      await this.reach();
      if (this.link !== "up") throw new Error("no link");
      return this.marks.get(JSON.stringify(stream)) ?? 0;
    };
    return {
      destination: (event) => ({ key: this.tableOf(event), names: {} }),
      write: async (batches, signal) => {
        this.writes.push({ atMs: this.clock.nowMs, sizes: batches.map(({ events }) => events.length) });
        this.mostAtOnce = Math.max(this.mostAtOnce, ++this.atOnce);
        const sendingMs = this.carry(batches);
        if (sendingMs > 0) await sleep(this.clock, sendingMs);
        await this.reach();
        this.atOnce--;
        if (sendingMs > 0) signal.throwIfAborted();
        return await this.write(batches);
      },
      readMark: this.kind === "sql" ? readMark : undefined,
      slotOf: (event) => `${this.tableOf(event)} ${event.entityId}`,
      mergesAttributes: true,
      needsFixedBatches: this.kind === "objects",
      close: async () => {},
    };
  }

  /** Counts a write's bytes, and gives the time that they take. */
  private carry(batches: readonly SubBatch[]) {
    if (this.link === "down") return 0;
    const sent = BYTES.request + BYTES.event * batches.flatMap(({ events }) => events).length;
    const received = this.link === "silent" ? 0 : BYTES.reply + (this.link === "refusing" ? BYTES.handshake : 0);
    const counts = currentMeter()?.counts;
    if (counts) Object.assign(counts, { sent: counts.sent + sent, received: counts.received + received });
    this.bytes += sent + received;
    return (1000 * sent) / this.bytesPerSecond;
  }

  /** Takes one round trip, and then waits for the lock on the marks. */
  private async reach() {
    await sleep(this.clock, this.latencyMs);
    while (this.open.size > 0) await Promise.all(this.open);
  }

  private async write(batches: readonly SubBatch[]): Promise<Outcome[]> {
    const apply = () => batches.map((batch) => this.apply(batch));
    const { link, retryAfterMs } = this;
    if (link === "up") return apply();
    if (link === "silent") return await new Promise(() => {});
    if (link === "losing replies") apply();
    if (link === "committing late") {
      const transaction = sleep(this.clock, 700).then(() => this.open.delete(transaction) && apply());
      this.open.add(transaction);
    }
    return batches.map(() => ({
      kind: "unavailable",
      reason: `link ${link}`,
      uncertain: link !== "down" && link !== "refusing",
      retryAfterMs,
    }));
  }

  private apply({ destination: { key: table }, stream, events, priority }: SubBatch): Outcome {
    const keep = (event: Event) => this.rows.push({ table, event, priority, stream: stream.destination });
    if (this.denied.has(table)) return { kind: "failed", reason: `permission denied for ${table}` };
    if (this.kind === "objects") {
      const name = JSON.stringify([stream, events[0].sequence, events.at(-1).sequence]);
      if (!this.objects.has(name)) for (const event of events) keep(event);
      this.objects.add(name);
      return WRITTEN;
    }
    if (events.length > this.largestBatch) return { kind: "rejected", reason: "too large", tooLarge: true };
    const rejected = { kind: "rejected", reason: "violates a constraint" } as const;
    const isPoison = (event: Event) => this.poison.has(numberOf(event));
    if (this.kind === "bulk") {
      for (const event of events) if (!isPoison(event)) keep(event);
      return { kind: "each", verdicts: events.map((event) => (isPoison(event) ? rejected : WRITTEN)) };
    }
    if (this.kind === "values") {
      if (events.some(isPoison)) return rejected;
      events.forEach(keep);
      return WRITTEN;
    }
    const key = JSON.stringify(stream);
    const fresh = events.filter((event) => event.sequence > (this.marks.get(key) ?? 0));
    if (fresh.some(isPoison)) return rejected;
    for (const event of fresh) {
      keep(event);
      this.marks.set(key, event.sequence);
    }
    return WRITTEN;
  }
}
