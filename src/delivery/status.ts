// What a runner tells an operator.
import { instantFromMs } from "../event/time.ts";
import type { DeliveryParts } from "./attempt.ts";
import type { Lanes } from "./lanes.ts";
import { laneKey } from "./parts.ts";

export interface SinkStatus {
  state: "ok" | "waiting" | "parked" | "paused";
  lastError?: string | undefined;
  /** Of the batch that is being retried. */
  firstEventId?: string | undefined;
  /** Unset unless something has failed. It is the present time while the retry runs. */
  nextRetryAt?: string | undefined;
  /** The first few. */
  parkedDestinations: { destination: string; reason: string | undefined; firstEventId: string | undefined }[];
}

interface Situation {
  lanes: Lanes;
  outage: string | undefined;
  isPaused: boolean;
  notBeforeMs: number;
}

const MOST_DESTINATIONS_SHOWN = 20;

export function sinkStatus({ lanes, outage, isPaused, notBeforeMs }: Situation, parts: DeliveryParts) {
  const { redact, clock } = parts;
  const parked = lanes.parked.values().take(MOST_DESTINATIONS_SHOWN).toArray();
  const waitsFor = outage ?? lanes.main.reason;
  const lastError = waitsFor ?? parked.find((lane) => lane.reason)?.reason;
  const retried = [lanes.main, ...lanes.parked.values()].filter((lane) => lane !== lanes.main || lane.failures > 0);
  const dueAtMs = retried.reduce((soonest, lane) => Math.min(soonest, lane.dueAtMs), Number.POSITIVE_INFINITY);
  const waitMs = Math.max(0, Math.max(dueAtMs, notBeforeMs) - clock.monotonicMs());
  const status: SinkStatus = {
    state: isPaused ? "paused" : waitsFor !== undefined ? "waiting" : parked.length > 0 ? "parked" : "ok",
    lastError: lastError && redact(lastError),
    firstEventId: lanes.main.firstEventId,
    nextRetryAt: isPaused || !Number.isFinite(waitMs) ? undefined : instantFromMs(Math.round(clock.wallMs() + waitMs)),
    parkedDestinations: parked.map(({ id, reason, firstEventId }) => ({
      destination: redact(laneKey(id)),
      reason: reason && redact(reason),
      firstEventId,
    })),
  };
  return status;
}
