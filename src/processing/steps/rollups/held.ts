// Readings that wait for the gateway's clock to be set, since their windows go by their arrival.
import type { Reading, Value } from "../../../event/event.ts";
import type { ArrivalClock } from "../../arrival-clock.ts";
import type { Memory } from "../../state/memory.ts";
import type { StateTable } from "../../state/table.ts";
import { isSummable } from "./summary.ts";

type Held = [timeMs: number, era: number, identity: [string, string, string, string], values: [string, Value][]];

const RELEASED_AT_ONCE = 6000;

export class HeldReadings {
  private readonly table: StateTable<Held>;
  /** Keys are numbers, in the order of arrival. */
  private nextKey = 0;

  constructor(
    private readonly memory: Memory,
    private readonly clock: ArrivalClock,
    private readonly take: (reading: Reading, timeMs: number) => void,
  ) {
    this.table = memory.table<Held>("held", "some readings are rolled up before the clock is set", (_, held) => {
      this.hand(held);
      return true;
    });
    for (const key of this.table.keys()) this.nextKey = Math.max(this.nextKey, Number(key) + 1);
  }

  get size(): number {
    return this.table.size;
  }

  add(reading: Reading, timeMs: number): void {
    const { service, servicePath, entityId, entityType } = reading;
    const values = reading.attrs.flatMap(({ name, value }): Held[3] => (isSummable(value) ? [[name, value]] : []));
    this.table.set(String(this.nextKey++), [
      timeMs,
      this.clock.era(),
      [service, servicePath, entityId, entityType],
      values,
    ]);
  }

  /** Hands on the oldest, as many as one commit takes. */
  release(): void {
    for (const number of Float64Array.from(this.table.keys(), Number).sort().subarray(0, RELEASED_AT_ONCE)) {
      this.hand(this.table.get(String(number)) as Held);
      this.table.delete(String(number));
    }
  }

  private hand([timeMs, era, [service, servicePath, entityId, entityType], values]: Held): void {
    const shiftMs = this.clock.shiftSince(era);
    if (shiftMs === undefined || !this.clock.isSet) this.memory.count("rollups:uncorrected");
    const attrs = values.map(([name, value]) => ({ name, value }));
    this.take({ service, servicePath, entityId, entityType, attrs }, timeMs + (shiftMs ?? 0));
  }
}
