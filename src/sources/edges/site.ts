// What a hub remembers of one site, and the one way in for that site's events.
import type { Clock } from "../../base/clock.ts";
import { Mutex } from "../../base/mutex.ts";
import type { Intake } from "../../contracts/source.ts";
import type { Reading } from "../../event/event.ts";
import { Refusal, type StateChange } from "../../event/message.ts";
import type { SiteReport } from "../../protocols/hub/messages.ts";
import type { SiteBatch } from "./decoding.ts";

export interface SiteRecord {
  lastSeenMs?: number;
  /** When it connected, or stopped being connected. */
  sinceMs?: number | undefined;
  /** False once it has closed its link in order. A site that was cut off goes on gathering events. */
  isExpected?: boolean;
  isConnected?: boolean;
  /** It came in with a client certificate, so a token can't take its name. */
  isCertified?: boolean;
  report?: Partial<SiteReport>;
  /** The commands that it was sent, and has given no outcome for. */
  awaited?: string[];
}

/** A site's name has no slash. */
export const recordKey = (site: string) => `site/${site}`;
export const markKey = (site: string, stream: string) => `mark/${site}/${stream}`;

/** After a crash of the hub, `lastSeenAt` is behind by at most this. */
const SAVE_EVERY_MS = 60_000;

type Placed = { stream: string; position: number; reading: Reading };

export class Site {
  record: SiteRecord = {};
  /** The highest position stored of each stream. The one that rose longest ago comes first. */
  readonly marks = new Map<string, number>();
  /** Stored with each mark, which keeps that order over a restart. */
  nextTurn = 0;
  /** As the hub's processing was last told. */
  hasBacklog: boolean | undefined;
  private readonly mutex = new Mutex();
  private savedAtMs = Number.NEGATIVE_INFINITY;
  private saving: "no" | "yes" | "again" = "no";

  constructor(
    readonly name: string,
    private readonly intake: Intake,
    private readonly mostMarks: () => number,
    private readonly clock: Clock,
  ) {}

  /** Changes the record, and stores it in the background. */
  update(changes: SiteRecord): void {
    Object.assign(this.record, changes);
    // One at a time, so that they don't pile up while the channel is blocked.
    this.saving = this.saving === "no" ? "yes" : "again";
    if (this.saving === "again") return;
    this.savedAtMs = this.clock.monotonicMs();
    this.intake.remember([{ key: recordKey(this.name), value: JSON.stringify(this.record) }]).then(
      () => {
        const isStale = this.saving === "again";
        this.saving = "no";
        if (isStale) this.update({});
      },
      // The gateway is stopping.
      () => {},
    );
  }

  seen(): void {
    this.record.lastSeenMs = this.clock.wallMs();
    if (this.clock.monotonicMs() - this.savedAtMs >= SAVE_EVERY_MS) this.update({});
  }

  async expectBacklog(isToCome: boolean): Promise<void> {
    if (this.hasBacklog === isToCome) return;
    this.hasBacklog = isToCome;
    await this.intake.backlog(this.name, isToCome);
  }

  /** Once all that is being stored has been. */
  settledMark(stream: string): Promise<number> {
    return this.mutex.run(async () => this.marks.get(stream) ?? 0);
  }

  /**
   * Leaves out the repeats, and gives the number of the others once they are synced. A Refusal means that one event
   * can't be stored: those before it are, and those after it are not. Only a connection that `isCurrent` can say that
   * the backlog is over.
   */
  store(batches: readonly SiteBatch[], isCurrent: () => boolean): Promise<number> {
    return this.mutex.run(async () => {
      const fresh: Placed[] = [];
      const reached = new Map<string, number>();
      for (const { stream, positions, readings } of batches) {
        const mark = reached.get(stream) ?? this.marks.get(stream) ?? 0;
        for (const [at, position] of positions.entries()) {
          if (position > mark) fresh.push({ stream, position, reading: readings[at] as Reading });
        }
        reached.set(stream, Math.max(mark, positions.at(-1) ?? 0));
      }
      if (batches.some(({ hasBacklog }) => hasBacklog)) await this.expectBacklog(true);
      if (fresh.length > 0) await this.commit(fresh);
      if (!batches.at(-1)?.hasBacklog && isCurrent()) await this.expectBacklog(false);
      return fresh.length;
    });
  }

  forget(): Promise<void> {
    return this.mutex.run(async () => {
      const keys = [recordKey(this.name), ...this.marks.keys().map((stream) => markKey(this.name, stream))];
      this.saving = "yes";
      await this.expectBacklog(false);
      await this.intake.remember(keys.map((key) => ({ key, value: null })));
    });
  }

  /** The marks land in the same commit as the events, which is what makes the link exactly once. */
  private async commit(events: readonly Placed[]): Promise<void> {
    const raised = new Map(events.map(({ stream, position }) => [stream, position]));
    const kept = [...this.marks.keys()].filter((stream) => !raised.has(stream));
    const dropped = kept.slice(0, Math.max(0, kept.length + raised.size - this.mostMarks()));
    const state: StateChange[] = [
      ...dropped.map((stream) => ({ key: markKey(this.name, stream), value: null })),
      ...[...raised].map(([stream, position]) => ({
        key: markKey(this.name, stream),
        value: JSON.stringify([this.nextTurn++, position]),
      })),
    ];
    try {
      await this.intake.submitPart({ readings: events.map(({ reading }) => reading), state });
    } catch (error) {
      if (!(error instanceof Refusal) || events.length === 1) throw error;
      const middle = Math.ceil(events.length / 2);
      await this.commit(events.slice(0, middle));
      return await this.commit(events.slice(middle));
    }
    for (const stream of [...dropped, ...raised.keys()]) this.marks.delete(stream);
    for (const [stream, position] of raised) this.marks.set(stream, position);
  }
}
