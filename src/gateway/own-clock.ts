// Remembers under which offset from the boot's own clock each event was stamped, and works out the corrections when
// the true time becomes known. An event's id tells its stretch: all epochs of one stretch begin alike.
import { randomBytes } from "node:crypto";
import { readFileSync, statSync } from "node:fs";
import { errorText } from "../base/errors.ts";
import type { Log } from "../base/log.ts";
import { LEAST_STEP_MS, type WallClock } from "../base/wall-clock.ts";
import type { Channel } from "../channel/channel.ts";
import type { ClockRecord, ClockStep, Doubt } from "../delivery/time-corrections.ts";
import { instantFromMs } from "../event/time.ts";

/** A part of one boot in which the clock did not step. */
interface Stretch {
  /** How its epochs begin. */
  id: string;
  bootId: string;
  /** With its steps so far. */
  offsetMs: number;
  isUnset: boolean;
  /** Its clock was set and has stepped since. Only a first step is taken for the true time. */
  isFinal: boolean;
  steps: ClockStep[];
}

interface Stored {
  boot: { id: string; firstStartMs: number; mayBeBehind: boolean; hubOffsetMs?: number | undefined };
  stretches: Stretch[];
  doubts: Record<string, Doubt>;
}

const SPACE = "clock";
const KEY = "record";
const ID_LENGTH = 6;
const EPOCH_LENGTH = 16;
const MOST_STRETCHES = 200;
/** A box without a clock battery restores the time of its last shutdown, or of some minutes after its last write. */
const RESTORED_WITHIN_MS = 600_000;

const GOES_ON_MS = 600_000;

const randomHex = (length: number) => randomBytes(length / 2).toString("hex");

/** Call it before the channel is opened. */
export function lastWriteMs(channelPath: string): number | undefined {
  const times = [channelPath, `${channelPath}-wal`].flatMap(
    (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? [],
  );
  return times.length > 0 ? Math.max(...times) : undefined;
}

function agreesWithHardwareClock(nowMs: number): boolean {
  try {
    return Math.abs(1000 * Number(readFileSync("/sys/class/rtc/rtc0/since_epoch", "utf8")) - nowMs) < 60_000;
  } catch {
    return false;
  }
}

export class OwnClock implements ClockRecord {
  readonly earliest: string;
  private readonly counts = { corrected: 0, uncorrected: 0 };
  private readonly stepsById = new Map<string, ClockStep[]>();
  private current: Stretch;
  private savedText: string;
  private unwatch: (() => void) | undefined;

  private constructor(
    private readonly clock: WallClock,
    private readonly channel: Channel,
    private readonly log: Log,
    private readonly stored: Stored,
    savedText: string,
  ) {
    this.savedText = savedText;
    this.earliest = instantFromMs(clock.earliestMs);
    const { boot, doubts } = stored;
    clock.mayBeBehind = boot.mayBeBehind;
    if (boot.hubOffsetMs !== undefined) clock.hear(clock.bootMs() + boot.hubOffsetMs);
    for (const doubt of Object.values(doubts)) {
      if (doubt.isWriting) Object.assign(doubt, { ranges: [[0, channel.ledger.nextSequence - 1]], isWriting: false });
    }
    this.current = this.learnOffset();
  }

  /** Writes nothing. `writtenAtMs` is what `lastWriteMs` gave. */
  static async open(clock: WallClock, channel: Channel, log: Log, writtenAtMs: number | undefined): Promise<OwnClock> {
    const text = (await channel.store.state(SPACE)).get(KEY) ?? "{}";
    const { boot, stretches = [], doubts = {} }: Partial<Stored> = JSON.parse(text);
    const isRestored = writtenAtMs !== undefined && clock.offsetMs < writtenAtMs + RESTORED_WITHIN_MS;
    const isNewBoot = boot !== undefined && boot.id !== clock.bootId;
    const mayBeBehind = isNewBoot && isRestored && !agreesWithHardwareClock(clock.nowMs());
    const stored = {
      boot: boot?.id === clock.bootId ? boot : { id: clock.bootId, firstStartMs: clock.bootMs(), mayBeBehind },
      stretches: stretches.filter(
        ({ bootId, steps, isUnset }) => bootId === clock.bootId || steps.length > 0 || isUnset,
      ),
      doubts: Object.assign(Object.create(null), doubts),
    };
    return new OwnClock(clock, channel, log, stored, text);
  }

  readonly newEpoch = (): string => this.current.id + randomHex(EPOCH_LENGTH - ID_LENGTH);

  /** `flush` resolves once all that was stamped so far is stored, and `onStep` starts an epoch. */
  async start(flush: () => Promise<unknown>, onStep: () => void): Promise<void> {
    const { clock, log } = this;
    if (!clock.isSet) {
      const held =
        clock.waitMs > 0 ? `events are held back for up to ${Math.ceil(clock.waitMs / 1000)}s` : "events go on";
      log.warn(`the clock is not set: it says ${instantFromMs(clock.nowMs())}. Until it is, ${held} ("clock.wait")`);
    }
    this.unwatch = clock.watch(() => {
      const next = this.learnOffset();
      log.info(`the time is now ${instantFromMs(clock.nowMs())}, by the ${clock.isFromHub ? "hub" : "system"}'s clock`);
      const turn = () => {
        if (next === this.stored.stretches.at(-1)) this.current = next;
        onStep();
      };
      // A corrected stretch can go on. That way it also covers the rest of a large message that came before the step.
      const canGoOn = this.current.offsetMs === next.offsetMs;
      void Promise.allSettled([this.save(), flush()]).then(() =>
        canGoOn ? setTimeout(turn, GOES_ON_MS).unref() : turn(),
      );
    });
    await this.save();
  }

  /** Call it once the sinks have stopped. */
  async stop(): Promise<void> {
    if (!this.unwatch) return;
    this.unwatch();
    for (const doubt of Object.values(this.stored.doubts)) doubt.isWriting = false;
    await this.save();
  }

  /** Counted from the first start of this boot, so that restarts can't hold events back for ever. */
  setWait(waitMs: number): void {
    this.clock.waitUntil(this.stored.boot.firstStartMs + waitMs);
  }

  stepsOf(eventId: string): readonly ClockStep[] | undefined {
    return this.stepsById.size === 0 ? undefined : this.stepsById.get(eventId.slice(0, ID_LENGTH));
  }

  doubtOf(sink: string): Doubt {
    this.stored.doubts[sink] ??= { ranges: [], isWriting: false };
    return this.stored.doubts[sink];
  }

  count(what: "corrected" | "uncorrected"): void {
    this.counts[what]++;
    if (what === "uncorrected") this.log.warnRarely(what, "an event was delivered with the time of a wrong clock");
  }

  /** Never rejects: a full disk must not stop delivery, and the next call tries again. */
  async save(): Promise<void> {
    const value = JSON.stringify(this.stored);
    if (value === this.savedText) return;
    this.savedText = value;
    await this.channel.store.note([{ space: SPACE, key: KEY, value }]).catch((error: unknown) => {
      this.savedText = "";
      this.log.debug(`cannot note the clock: ${errorText(error)}`);
    });
  }

  status() {
    const { clock } = this;
    const waitSeconds = Math.ceil(clock.waitMs / 1000) || undefined;
    const state = clock.isSet ? "set" : waitSeconds ? "waiting" : "unset";
    return { state, source: clock.isFromHub ? "hub" : "system", waitSeconds, ...this.counts };
  }

  /** Corrects this boot's stretches by the present offset, and gives the stretch that has it. */
  private learnOffset(): Stretch {
    const { clock, stored } = this;
    const [bootMs, { offsetMs, isSet, bootId }] = [clock.bootMs(), clock];
    const own = stored.stretches.filter((stretch) => stretch.bootId === bootId);
    const last = own.at(-1);
    if (!last || Math.abs(offsetMs - last.offsetMs) >= LEAST_STEP_MS) {
      const kept = Object.fromEntries(Object.entries(stored.doubts).map(([sink, { ranges }]) => [sink, [...ranges]]));
      for (const stretch of own.filter(({ isFinal }) => !isFinal)) {
        const shiftMs = offsetMs - stretch.offsetMs;
        stretch.isFinal = !stretch.isUnset;
        if (!isSet || shiftMs < LEAST_STEP_MS) continue;
        stretch.steps.push({ untilMs: bootMs + stretch.offsetMs + LEAST_STEP_MS / 2, shiftMs, kept });
        Object.assign(stretch, { offsetMs, isUnset: false });
      }
      const isFinal = isSet && own.some((stretch) => stretch.isFinal);
      stored.stretches.push({ id: randomHex(ID_LENGTH), bootId, offsetMs, isUnset: !isSet, isFinal, steps: [] });
      stored.stretches = stored.stretches.slice(-MOST_STRETCHES);
      if (isFinal && !clock.isFromHub) clock.mayBeBehind = false;
    }
    Object.assign(stored.boot, { mayBeBehind: clock.mayBeBehind, hubOffsetMs: clock.isFromHub ? offsetMs : undefined });
    this.stepsById.clear();
    for (const { id, steps } of stored.stretches) if (steps.length > 0) this.stepsById.set(id, steps);
    return stored.stretches.at(-1) as Stretch;
  }
}
