// Keeps what a hub's rules call urgent within this site's budgets.
import { systemClock } from "../base/clock.ts";
import type { Reading } from "../event/event.ts";
import { AS_JSON, attributesBytes } from "../event/size.ts";
import type { GatewayParts } from "./parts.ts";

// An urgent event passes any budget once it is stored, also after an outage of weeks. So a hub's rules may make only
// so many: each is charged what it could cost alone, against a share of a day's bytes.
const SHARE_OF_BUDGET = 0.1;
const OVERHEAD_BYTES = 400;
const [DAY_MS, DAYS] = [86_400_000, 31];

export class HubUrgency {
  /** By sink. It drains in a day. */
  private readonly charged = new Map<string, { bytes: number; atMs: number }>();

  constructor(private readonly gateway: GatewayParts) {}

  /** False makes it an ordinary event. */
  allows(reading: Reading, to: readonly string[]): boolean {
    const atMs = systemClock.monotonicMs();
    const cost = OVERHEAD_BYTES + attributesBytes(reading.attrs, AS_JSON);
    const charges = to.flatMap((sink) => {
      const budget = this.gateway.core.config.sinks[sink]?.budget;
      if (!budget) return [];
      const dayBytes = (SHARE_OF_BUDGET * budget.maxBytes) / DAYS;
      const last = this.charged.get(sink) ?? { bytes: 0, atMs };
      const bytes = cost + Math.max(0, last.bytes - (dayBytes * (atMs - last.atMs)) / DAY_MS);
      return [{ sink, bytes, fits: bytes <= dayBytes && !this.isRationed(sink) }];
    });
    if (!charges.every(({ fits }) => fits)) return false;
    for (const { sink, bytes } of charges) this.charged.set(sink, { bytes, atMs });
    return true;
  }

  private isRationed(sink: string): boolean {
    return this.gateway.sinks.current.get(sink)?.status().state === "rationed";
  }
}
