// The gateway's idea of the time, on a box that may have no clock battery. The time of day is always the boot's own
// clock plus an offset, so whatever was stamped under a wrong offset can be put right once the true one is known.
import { readFileSync } from "node:fs";
import { uptime } from "node:os";
import { BUILT_AT_MS } from "./version.ts";

/** Less is the noise of reading two clocks, or too little to be worth correcting. */
export const LEAST_STEP_MS = 2000;
/** A hub's word is taken over a clock that looks set only when they are further apart than a slow link explains. */
const LEAST_HUB_LEAD_MS = 60_000;

export interface TimeSources {
  systemMs(): number;
  /** Since the machine booted, with the time that it was suspended. May be slow. */
  bootMs(): number;
  bootId(): string;
}

const machine: TimeSources = {
  systemMs: () => Date.now(),
  bootMs: () => 1000 * (Number.parseFloat(fromProc("uptime") ?? "") || uptime()),
  // Without one, each start counts as another boot.
  bootId: () => fromProc("sys/kernel/random/boot_id") ?? crypto.randomUUID(),
};

function fromProc(name: string): string | undefined {
  try {
    return readFileSync(`/proc/${name}`, "utf8").trim();
  } catch {
    return undefined;
  }
}

export class WallClock {
  readonly bootId: string;
  /** Set while the box may have booted with the time of its last shutdown, so that a hub's later time is believed. */
  mayBeBehind = false;
  /** What a hub has said to add to the system's time. cygnet never sets the system's clock. */
  private hubLeadMs: number | undefined;
  private systemOffsetMs: number;
  private lastSystemMs: number;
  private waitsUntilBootMs = Number.NEGATIVE_INFINITY;
  private readonly watchers = new Set<() => void>();

  constructor(
    private readonly sources = machine,
    /** An earlier time is that of a clock which was never set. */
    readonly earliestMs = BUILT_AT_MS,
  ) {
    this.bootId = sources.bootId();
    this.lastSystemMs = sources.systemMs();
    this.systemOffsetMs = Math.round(this.lastSystemMs - sources.bootMs());
  }

  /** The time for stamping. It is asked for every message, so it reads the boot's clock only after a gap. */
  nowMs(): number {
    const systemMs = this.sources.systemMs();
    const gapMs = Math.abs(systemMs - this.lastSystemMs);
    this.lastSystemMs = systemMs;
    if (gapMs >= LEAST_STEP_MS) this.lookForStep(systemMs);
    return systemMs + (this.hubLeadMs ?? 0);
  }

  /** The same across restarts of the process, for as long as `bootId` is. Never steps. */
  bootMs(): number {
    return this.nowMs() - this.offsetMs;
  }

  /** The time of day at which the machine booted, as far as is known. */
  get offsetMs(): number {
    return this.systemOffsetMs + (this.hubLeadMs ?? 0);
  }

  get isSet(): boolean {
    return this.nowMs() >= this.earliestMs;
  }

  get isFromHub(): boolean {
    return this.hubLeadMs !== undefined;
  }

  /** For how much longer sinks, rollups and rates hold events back for an unset clock. 0 if they don't. */
  get waitMs(): number {
    return this.isSet ? 0 : Math.max(0, this.waitsUntilBootMs - this.bootMs());
  }

  waitUntil(bootMs: number): void {
    this.waitsUntilBootMs = bootMs;
  }

  /** Tells what time it is now at a hub whose own clock is set. */
  hear(hubMs: number): void {
    const leadMs = hubMs - this.nowMs();
    const isBelieved = this.isSet ? this.mayBeBehind && leadMs >= LEAST_HUB_LEAD_MS : hubMs >= this.earliestMs;
    if (!isBelieved) return;
    this.hubLeadMs = Math.round((this.hubLeadMs ?? 0) + leadMs);
    for (const watcher of this.watchers) watcher();
  }

  /** Calls back after each change of `offsetMs`. Gives the function that ends this. */
  watch(watcher: () => void): () => void {
    this.watchers.add(watcher);
    return () => void this.watchers.delete(watcher);
  }

  private lookForStep(systemMs: number): void {
    const stepMs = Math.round(systemMs - this.sources.bootMs()) - this.systemOffsetMs;
    if (Math.abs(stepMs) < LEAST_STEP_MS) return;
    this.systemOffsetMs += stepMs;
    if (this.hubLeadMs !== undefined) {
      // The hub's time stands until the system's has caught up with it.
      this.hubLeadMs -= stepMs;
      if (this.hubLeadMs < LEAST_HUB_LEAD_MS) this.hubLeadMs = undefined;
    }
    for (const watcher of this.watchers) watcher();
  }
}

export const wallClock = new WallClock();
