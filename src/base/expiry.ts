// A moment that is kept on disk and must hold whatever the wall clock does. Within one boot only the boot's own clock
// counts. After a reboot nothing but the time of day can tell how long the machine was off.
import { type WallClock, wallClock } from "./wall-clock.ts";

export interface Expiry {
  readonly bootId: string;
  readonly atBootMs: number;
  /** Unset if the clock was not set when it began. */
  readonly atWallMs?: number | undefined;
  readonly lifetimeMs: number;
}

/** For how long after a boot a clock that may have gone on from the last shutdown is not believed. */
const CORRECTION_WAIT_MS = 600_000;

/** For one from an earlier boot, the earliest moment of this boot that the time of day has put it at. */
const earliestBootMs = new WeakMap<Expiry, number>();

export function expiryIn(lifetimeMs: number, clock: WallClock = wallClock): Expiry {
  const atWallMs = clock.isSet ? clock.nowMs() + lifetimeMs : undefined;
  return { bootId: clock.bootId, atBootMs: clock.bootMs() + lifetimeMs, atWallMs, lifetimeMs };
}

function knownLeftMs(expiry: Expiry, clock: WallClock): number | undefined {
  const { bootId, atBootMs, atWallMs, lifetimeMs } = expiry;
  const bootMs = clock.bootMs();
  if (bootId === clock.bootId) return atBootMs - bootMs;
  const leftByWallMs = (atWallMs ?? Number.POSITIVE_INFINITY) - clock.nowMs();
  const awaitsCorrection = clock.mayBeBehind && !clock.isFromHub && bootMs < CORRECTION_WAIT_MS;
  // A clock that shows a time before it began is wrong, now or then.
  if (clock.isSet && !awaitsCorrection && leftByWallMs <= lifetimeMs) {
    earliestBootMs.set(expiry, Math.min(bootMs + leftByWallMs, earliestBootMs.get(expiry) ?? Number.POSITIVE_INFINITY));
  }
  const earliestMs = earliestBootMs.get(expiry);
  return earliestMs === undefined ? undefined : Math.min(earliestMs - bootMs, unspentMs(expiry));
}

/** It began before this process did. */
const unspentMs = ({ lifetimeMs }: Expiry) => lifetimeMs - performance.now();

/** For what should be kept in case of doubt. */
export function longestLeftMs(expiry: Expiry, clock: WallClock = wallClock): number {
  return knownLeftMs(expiry, clock) ?? unspentMs(expiry);
}

export const hasExpired = (expiry: Expiry): boolean => longestLeftMs(expiry) <= 0;

/** For what must never be late. Undefined until the clock is set, and 0 if even that could not tell. */
export function certainLeftMs(expiry: Expiry, clock: WallClock = wallClock): number | undefined {
  return knownLeftMs(expiry, clock) ?? (expiry.atWallMs === undefined || unspentMs(expiry) <= 0 ? 0 : undefined);
}
