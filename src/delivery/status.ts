// What a runner tells an operator.
import { instantFromMs } from "../event/time.ts";
import type { DeliveryParts } from "./attempt.ts";
import { laneKey } from "./parts.ts";
import type { Rounds } from "./rounds.ts";

export interface SinkStatus {
  state: "ok" | "waiting" | "rejecting" | "parked" | "rationed" | "paused";
  lastError?: string | undefined;
  /** Of the batch that is being retried. */
  firstEventId?: string | undefined;
  /** Unset unless something has failed. It is the present time while the retry runs. */
  nextRetryAt?: string | undefined;
  /** The first few. */
  parkedDestinations: { destination: string; reason: string | undefined; firstEventId: string | undefined }[];
}

const MOST_DESTINATIONS_SHOWN = 20;
const LEAST_HANG_MS = 5000;
/** One bad event is no sign that the store refuses them all. */
const LEAST_REJECTED = 3;

function hangOf({ attempt, lastWriteMs }: Rounds, nowMs: number): string | undefined {
  const silentMs = attempt ? nowMs - attempt.lastAnswerMs : 0;
  if (silentMs < Math.max(LEAST_HANG_MS, 2 * lastWriteMs)) return undefined;
  return `a write has had no answer for ${Math.floor(silentMs / 1000)}s`;
}

function rejectionOf({ attempt, rejections }: Rounds): string | undefined {
  if (attempt?.written.length) return undefined;
  const count = rejections.count + (attempt?.rejections.count ?? 0);
  return count < LEAST_REJECTED ? undefined : (attempt?.rejections.reason ?? rejections.reason);
}

export function sinkStatus(rounds: Rounds, isPaused: boolean, parts: DeliveryParts): SinkStatus {
  const { redact, clock, sink, channel, name } = parts;
  const { schedule, usage } = rounds;
  const nowMs = clock.monotonicMs();
  const parked = schedule.parked.values().take(MOST_DESTINATIONS_SHOWN).toArray();
  const failing = [schedule.urgent, schedule.live, schedule.main].find((lane) => lane.failures > 0);
  const waitsFor = schedule.outage.reason ?? failing?.reason ?? sink.problem?.() ?? hangOf(rounds, nowMs);
  const rejection = rejectionOf(rounds);
  const lastError = waitsFor ?? parked.find((lane) => lane.reason)?.reason ?? rejection;
  const dueAtMs = Math.min(failing?.dueAtMs ?? Infinity, schedule.parked.next(nowMs)?.dueAtMs ?? Infinity);
  const waitMs = Math.max(0, Math.max(dueAtMs, schedule.outage.retryAtMs) - nowMs);

  function state(): SinkStatus["state"] {
    if (isPaused) return "paused";
    if (waitsFor !== undefined) return "waiting";
    if (parked.length > 0) return "parked";
    if (rejection !== undefined) return "rejecting";
    return channel.counts(name).queued > 0 && usage.waitMs(undefined) > 0 ? "rationed" : "ok";
  }

  return {
    state: state(),
    lastError: lastError && redact(lastError),
    firstEventId: failing?.firstEventId,
    nextRetryAt: isPaused || !Number.isFinite(waitMs) ? undefined : instantFromMs(Math.round(clock.wallMs() + waitMs)),
    parkedDestinations: parked.map(({ id, reason, firstEventId }) => ({
      destination: redact(laneKey(id)),
      reason: reason && redact(reason),
      firstEventId,
    })),
  };
}
