// A store in memory, with every way of failing that delivery has to cope with.

import { sleep } from "../../src/base/clock.ts";
import { type Outcome, type Sink, type SubBatch, WRITTEN } from "../../src/contracts/sink.ts";
import type { Event } from "../../src/event/event.ts";
import type { SimulatedClock } from "./clock.ts";

export type Link = "up" | "down" | "silent" | "losing replies" | "committing late";

export const numberOf = (event: Event) => event.attrs[0].value as number;

export class SimulatedStore {
  link: Link = "up";
  readonly denied = new Set<string>();
  /** The numbers of the readings that it rejects. */
  readonly poison = new Set<number>();
  largestBatch = Number.POSITIVE_INFINITY;
  latencyMs = 5;
  retryAfterMs: number | undefined;
  tableOf = (event: Event) => event.entityType;

  readonly rows: { table: string; event: Event }[] = [];
  readonly writes: { atMs: number; sizes: number[] }[] = [];
  mostAtOnce = 0;
  private readonly marks = new Map<string, number>();
  /** Transactions still open on connections that their client has given up on. */
  private readonly open = new Set<Promise<unknown>>();
  private atOnce = 0;

  private readonly objects = new Set<string>();

  /** A SQL store keeps marks, a bulk API answers for each event, and an object store overwrites by name. */
  constructor(
    private readonly clock: SimulatedClock,
    readonly kind: "sql" | "bulk" | "objects" = "sql",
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
      write: async (batches) => {
        this.writes.push({ atMs: this.clock.nowMs, sizes: batches.map(({ events }) => events.length) });
        this.mostAtOnce = Math.max(this.mostAtOnce, ++this.atOnce);
        await this.reach();
        this.atOnce--;
        return await this.write(batches);
      },
      readMark: this.kind === "sql" ? readMark : undefined,
      needsFixedBatches: this.kind === "objects",
      close: async () => {},
    };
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
      uncertain: link !== "down",
      retryAfterMs,
    }));
  }

  private apply({ destination: { key: table }, stream, events }: SubBatch): Outcome {
    if (this.denied.has(table)) return { kind: "failed", reason: `permission denied for ${table}` };
    if (this.kind === "objects") {
      const name = JSON.stringify([stream, events[0].sequence, events.at(-1).sequence]);
      if (!this.objects.has(name)) for (const event of events) this.rows.push({ table, event });
      this.objects.add(name);
      return WRITTEN;
    }
    if (events.length > this.largestBatch) return { kind: "rejected", reason: "too large", tooLarge: true };
    const rejected = { kind: "rejected", reason: "violates a constraint" } as const;
    const isPoison = (event: Event) => this.poison.has(numberOf(event));
    if (this.kind === "bulk") {
      for (const event of events) if (!isPoison(event)) this.rows.push({ table, event });
      return { kind: "each", verdicts: events.map((event) => (isPoison(event) ? rejected : WRITTEN)) };
    }
    const key = JSON.stringify(stream);
    const fresh = events.filter((event) => event.sequence > (this.marks.get(key) ?? 0));
    if (fresh.some(isPoison)) return rejected;
    for (const event of fresh) {
      this.rows.push({ table, event });
      this.marks.set(key, event.sequence);
    }
    return WRITTEN;
  }
}
