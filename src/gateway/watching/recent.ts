// The latest commits, in their stored form. As objects they would be many times larger, and slow each collection.
import { HUGE_BYTES } from "../../base/collector.ts";
import type { RoutedEntry, StoredGroup } from "../../channel/group.ts";
import type { Event } from "../../event/event.ts";
import { decodeSegment } from "../../event/segment-text.ts";
import { sequencesFrom } from "../../event/sequences.ts";

type Route = Pick<RoutedEntry, "to" | "source" | "rules">;

export interface RecentEvent extends Route {
  event: Event;
}

/** Events in a row that went the same way. */
interface Run extends Route {
  count: number;
}

interface Group {
  text: string;
  runs: Run[];
  epoch: string;
  first: number;
  count: number;
}

const MOST_BYTES = 1_000_000;
const RUN_BYTES = 64;
const MOST_GROUPS = 2000;

const bytesOf = ({ text, runs }: Group) => text.length + RUN_BYTES * runs.length;

function runsOf({ submissions }: StoredGroup): Run[] {
  const runs: Run[] = [];
  let run: Run | undefined;
  for (const { entries } of submissions) {
    for (const { to, source, rules } of entries) {
      if (run?.to !== to || run.source !== source || run.rules !== rules) {
        run = { to, source, rules, count: 0 };
        runs.push(run);
      }
      run.count++;
    }
  }
  return runs;
}

export class RecentEvents {
  private readonly groups: Group[] = [];
  private bytes = 0;
  private readonly waiters = new Set<() => void>();

  add(stored: StoredGroup): void {
    const { text, epoch, first, count } = stored;
    if (count === 0 || typeof text !== "string" || text.length >= HUGE_BYTES) return;
    const group: Group = { text, runs: runsOf(stored), epoch, first, count };
    this.bytes += bytesOf(group);
    while (this.groups.length > 0 && (this.bytes > MOST_BYTES || this.groups.length >= MOST_GROUPS)) {
      this.bytes -= bytesOf(this.groups.shift() as Group);
    }
    this.groups.push(group);
    this.wake();
  }

  /** The lowest sequence that is still remembered. */
  get firstSequence(): number | undefined {
    return this.groups[0]?.first;
  }

  /** Oldest first. Use it up before the next `await`. */
  *after(afterSequence: number): Generator<RecentEvent> {
    for (const { text, runs, epoch, first, count } of this.groups) {
      if (first + count - 1 <= afterSequence) continue;
      const events = decodeSegment(text, epoch, sequencesFrom(first, count)).values();
      for (const { count: length, ...route } of runs) {
        for (let left = length; left > 0; left--) {
          const event = events.next().value as Event;
          if (event.sequence > afterSequence) yield { event, ...route };
        }
      }
    }
  }

  /** Resolves at the next commit, or when the signal aborts. */
  next(signal: AbortSignal): Promise<void> {
    return new Promise((resolve) => {
      const finish = () => {
        this.waiters.delete(finish);
        signal.removeEventListener("abort", finish);
        resolve();
      };
      this.waiters.add(finish);
      signal.addEventListener("abort", finish);
    });
  }

  wake(): void {
    for (const waiter of this.waiters) waiter();
  }
}
