// Knows this gateway's own events when one of its sinks has sent them back to one of its sources.
import type { Log } from "../base/log.ts";
import type { Origin } from "../event/event.ts";

const MOST_EPOCHS = 2000;
/** For how long status goes on showing a loop. */
const RECENT_MS = 600_000;

export interface LoopSources {
  readsTopics(source: string): boolean;
  /** The sinks that write to where it reads, as far as their addresses show. */
  sinksAimedAt(source: string): string[];
}

export class Loops {
  /** An event's id starts with the epoch of its first commit. Gateways may share a name, but never an epoch. */
  readonly #epochs: Set<string>;
  readonly #bySource = new Map<string, { count: number; lastMs: number; text: string }>();

  constructor(
    epochs: Iterable<string>,
    private readonly sources: LoopSources,
  ) {
    this.#epochs = new Set(epochs);
  }

  noteEpoch(epoch: string): string {
    this.#epochs.add(epoch);
    if (this.#epochs.size > MOST_EPOCHS) this.#epochs.delete(this.#epochs.values().next().value as string);
    return epoch;
  }

  /** Counts and logs it if so. An archive that is read in again, by HTTP or from a file, has no `via` and passes. */
  isOwn({ eventId, via }: Origin, source: string, log: Log): boolean {
    if (!this.#epochs.has(eventId.slice(0, eventId.indexOf("-")))) return false;
    if (!via && !this.sources.readsTopics(source)) return false;
    const known = this.#bySource.get(source);
    const isNamed = known !== undefined && performance.now() - known.lastMs < RECENT_MS;
    const text = isNamed ? known.text : this.#describe(source);
    this.#bySource.set(source, { count: (known?.count ?? 0) + 1, lastMs: performance.now(), text });
    log.warnRarely("loop", text);
    return true;
  }

  /** `problem` is set while they keep coming. */
  status(source: string): { looped?: number; problem?: string | undefined } {
    const known = this.#bySource.get(source);
    return known
      ? { looped: known.count, problem: performance.now() - known.lastMs < RECENT_MS ? known.text : undefined }
      : {};
  }

  #describe(source: string): string {
    const names = this.sources.sinksAimedAt(source).map((name) => `"${name}"`);
    const sink = names.length > 0 ? `the sink ${names.join(" or ")}` : "a sink";
    return `a loop: ${sink} sends this gateway's own events back to the source "${source}". They are not stored again: aim the sink elsewhere, or add an "ignore" input`;
  }
}
