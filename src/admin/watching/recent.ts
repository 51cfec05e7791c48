// The latest commits, kept as they were handed in: nothing is done for an event until someone asks for it.
import type { RoutedEntry, Submission } from "../../channel/group.ts";
import { eventIdAt } from "../../channel/segment-text.ts";
import type { Event } from "../../event/event.ts";

export interface RecentEvent extends Pick<RoutedEntry, "to" | "source" | "rules"> {
  event: Event;
}

interface Group {
  submissions: readonly Submission[];
  epoch: string;
  first: number;
  last: number;
  bytes: number;
}

const MOST_BYTES = 1_500_000;
/** A submission's `bytes` counts its message, and not each of the many events that one may give. */
const ENTRY_BYTES = 300;
const MOST_GROUPS = 2000;

export class RecentEvents {
  private readonly groups: Group[] = [];
  private bytes = 0;
  private readonly waiters = new Set<() => void>();

  add(submissions: readonly Submission[], epoch: string, first: number): void {
    const group: Group = { submissions, epoch, first, last: first - 1, bytes: 0 };
    for (const { entries, bytes } of submissions) {
      group.last += entries.length;
      group.bytes += bytes + entries.length * ENTRY_BYTES;
    }
    if (group.last < first) return;
    this.bytes += group.bytes;
    while (this.groups.length > 0 && (this.bytes > MOST_BYTES || this.groups.length >= MOST_GROUPS)) {
      this.bytes -= this.groups.shift()?.bytes ?? 0;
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
    for (const { submissions, epoch, first, last } of this.groups) {
      if (last <= afterSequence) continue;
      let sequence = first - 1;
      const entries = submissions.flatMap((submission) => submission.entries);
      for (const { reading, gateway, receivedAt, eventId, to, source, rules } of entries) {
        if (++sequence <= afterSequence) continue;
        const stamps = { eventId: eventId ?? eventIdAt(epoch, sequence), sequence, gateway, receivedAt };
        yield { event: { ...reading, ...stamps, time: reading.time ?? receivedAt }, to, source, rules };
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
