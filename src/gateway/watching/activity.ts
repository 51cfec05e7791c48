// What the intakes and the committer tell of the traffic. It is all in bounded memory.
import type { StoredGroup } from "../../channel/group.ts";
import { Devices } from "./devices.ts";
import { RecentEvents } from "./recent.ts";

export interface SourceActivity {
  messages: number;
  refused: number;
  /** Events whose time is that of their arrival, or was counted from it. */
  timedByArrival: number;
  lastMessageMs: number | undefined;
  lastRefusal: { timeMs: number; reason: string } | undefined;
}

const LONGEST_REASON = 500;

export class Activity {
  readonly recent = new RecentEvents();
  readonly devices = new Devices();
  /** By the rule's name. Only rules files add names, so senders can't make it grow. */
  readonly ruleHits = new Map<string, number>();
  private readonly sources = new Map<string, SourceActivity>();

  of(source: string): SourceActivity {
    let activity = this.sources.get(source);
    if (!activity) {
      activity = { messages: 0, refused: 0, timedByArrival: 0, lastMessageMs: undefined, lastRefusal: undefined };
      this.sources.set(source, activity);
    }
    return activity;
  }

  messageCounts(): Map<string, number> {
    return new Map(this.sources.entries().map(([source, { messages }]) => [source, messages]));
  }

  /** A message, or a part of a file, was read. */
  message(source: string, timeMs: number): void {
    const activity = this.of(source);
    activity.messages++;
    activity.lastMessageMs = timeMs;
  }

  refusal(source: string, reason: string, timeMs: number): void {
    const activity = this.of(source);
    activity.refused++;
    activity.lastRefusal = { timeMs, reason: reason.slice(0, LONGEST_REASON) };
  }

  timedByArrival(source: string, count: number): void {
    this.of(source).timedByArrival += count;
  }

  /** These rules applied to one event, whether or not it is stored. */
  matched(rules: readonly string[]): void {
    for (const rule of rules) this.ruleHits.set(rule, (this.ruleHits.get(rule) ?? 0) + 1);
  }

  stored(group: StoredGroup): void {
    this.recent.add(group);
    const { submissions, arrived = submissions } = group;
    for (const { entries, replayed } of arrived) {
      // A rejected event that is replayed was seen when it first came.
      for (const entry of entries) if (!replayed || entry.source !== undefined) this.devices.see(entry);
    }
    for (const { entries, needsProcessing } of submissions) {
      if (needsProcessing) for (const entry of entries) this.devices.addValues(entry);
    }
  }
}
