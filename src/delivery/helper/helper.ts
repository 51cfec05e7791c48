// While messages pour in, the main thread sets the rate, and another core can make the rows. The helper takes only the
// easy case, a batch that the store simply accepts. What it does not get written stays for an ordinary round.
import { availableParallelism } from "node:os";
import { systemClock as clock } from "../../base/clock.ts";
import { errorText } from "../../base/errors.ts";
import type { Log } from "../../base/log.ts";
import type { Meter } from "../../base/meter.ts";
import { startThread, type Thread } from "../../base/threads.ts";
import type { Channel } from "../../channel/channel.ts";
import type { Queue } from "../../channel/holds.ts";
import type { QueueHead } from "../../channel/reading.ts";
import type { WriteCount } from "../write-counts.ts";
import type { Helped, HelperSettings, HelperWriter } from "./writer.ts";

const BUSY_EVENTS_PER_SECOND = 5000;
const RATE_WINDOW_MS = 250;
/** After a batch that it did not get written whole. */
const REST_MS = 1000;
const REST_AFTER_FAULT_MS = 60_000;
const LONGEST_IDLE_MS = 10_000;

interface HelperParts {
  channel: Channel;
  onAnswer(counts: readonly WriteCount[]): void;
  meter: Meter | undefined;
  log: Log;
}

export class Helper {
  private opening: Promise<void> | undefined;
  private thread: Thread<HelperWriter> | undefined;
  private window = { sinceMs: Number.NEGATIVE_INFINITY, sequence: 0 };
  private isBusy = false;
  private notBeforeMs = 0;
  private cancelIdling = () => {};

  constructor(
    private readonly settings: HelperSettings,
    private readonly parts: HelperParts,
  ) {}

  /** Whether to give it the next batch. Asking is what starts its thread. */
  isWanted(): boolean {
    const nowMs = clock.monotonicMs();
    const sequence = this.parts.channel.ledger.nextSequence;
    const elapsedMs = nowMs - this.window.sinceMs;
    if (elapsedMs >= RATE_WINDOW_MS) {
      this.isBusy = (1000 * (sequence - this.window.sequence)) / elapsedMs >= BUSY_EVENTS_PER_SECOND;
      this.window = { sinceMs: nowMs, sequence };
    }
    if (!this.isBusy || nowMs < this.notBeforeMs) return false;
    this.opening ??= this.open();
    return this.thread !== undefined;
  }

  async write(queue: Queue, head: QueueHead, maxBytes: number, aborted: AbortSignal): Promise<Helped | undefined> {
    if (!this.thread || aborted.aborted) return undefined;
    const close = () => void this.close();
    this.cancelIdling();
    aborted.addEventListener("abort", close);
    try {
      const helped = await this.thread.remote.write(queue, head, maxBytes);
      this.parts.meter?.add(helped.link);
      this.parts.onAnswer(helped.counts);
      for (const [kind, text] of helped.warnings) this.parts.log.warnRarely(kind, text);
      if (helped.written.length < helped.events) this.notBeforeMs = clock.monotonicMs() + REST_MS;
      this.closeWhenIdle();
      return helped;
    } catch (error) {
      if (!aborted.aborted) this.noteFault(error);
      await this.close();
      return undefined;
    } finally {
      aborted.removeEventListener("abort", close);
    }
  }

  /** It opens again when it is next wanted. */
  async close(): Promise<void> {
    await this.opening;
    this.cancelIdling();
    const { thread } = this;
    if (!thread) return;
    this.thread = this.opening = undefined;
    await thread.remote.close().catch(() => {});
    await thread.stop();
    this.parts.log.debug("its helper thread has ended");
  }

  private async open(): Promise<void> {
    try {
      this.thread = await startThread<HelperWriter>("deliveryHelper", this.settings);
      this.parts.log.debug("a helper thread now writes its batches");
      this.closeWhenIdle();
    } catch (error) {
      this.opening = undefined;
      this.noteFault(error);
    }
  }

  private closeWhenIdle(): void {
    this.cancelIdling = clock.after(LONGEST_IDLE_MS, () => void this.close());
  }

  private noteFault(error: unknown): void {
    this.notBeforeMs = clock.monotonicMs() + REST_AFTER_FAULT_MS;
    this.parts.log.warnRarely("helper", `goes on without its helper thread: ${errorText(error)}`);
  }
}

/** A sink that gives up on batches or paces them needs every write to pass through its runner. */
export function helperFor(settings: HelperSettings, parts: HelperParts): Helper | undefined {
  const { retry, maxBytesPerSecond, budget } = settings.options;
  const isPlain = retry.maxRetries < 0 && maxBytesPerSecond === undefined && !budget;
  return isPlain && availableParallelism() > 1 ? new Helper(settings, parts) : undefined;
}
