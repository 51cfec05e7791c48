import { Alarm, type Clock, waitAtMost } from "../base/clock.ts";
import { errorCode, errorText } from "../base/errors.ts";
import type { Log } from "../base/log.ts";
import { NotAccepting, Refusal } from "../event/message.ts";
import type { Commit, CommitResult } from "./appending.ts";
import type { Channel } from "./channel.ts";
import { Gathering } from "./gathering.ts";
import { groupCommit, type Processor, type StoredGroup, type Submission } from "./group.ts";
import { addUp, noTotals, type Totals } from "./ledger.ts";

export interface Terms {
  /** Whether it waits while the channel is full or failing. If not, it is rejected with NotAccepting. */
  canWait: boolean;
  /** Gives a smaller submission, such as a dead letter, to store instead if this one is too large. */
  shrink?: ((refusal: Refusal) => Submission) | undefined;
}

interface Ticket extends Terms {
  submission: Submission;
  receipt: unknown;
  stored(receipt: unknown): void;
  refused(error: Error): void;
}

export interface CommitterSettings {
  channel: Channel;
  clock: Clock;
  log: Log;
  commitIntervalMs: number;
  newEpoch(): string;
  processor?: Processor | undefined;
  onStored?(group: StoredGroup): void;
}

const MOST_WAITING = 20_000;
const MOST_WAITING_BYTES = 16_000_000;
const MOST_GROUP_EVENTS = 5000;
const MOST_GROUP_BYTES = 4_000_000;
const BLOCKED_RETRY_MS = 500;
/** The channel's methods after which a blocked commit may fit. */
const MAKE_ROOM = new Set(["settle", "deadLetter", "forgetStep", "note"]);

const stopping = () => new NotAccepting("the gateway is stopping");

/** Group commit: all that arrives while one commit runs goes into the next. */
export class Committer {
  /** Counts that have no commit of their own, and go along with the next. */
  readonly uncommitted = noTotals();
  private waiting: Ticket[] = [];
  private waitingBytes = 0;
  private epoch: string;
  /** The empty submissions at which a new epoch begins. */
  private readonly epochStarts = new Set<Submission>();
  private running: Promise<void> | undefined;
  private roomWaiters: PromiseWithResolvers<void> | undefined;
  private lastCommitMs = Number.NEGATIVE_INFINITY;
  /** While blocked: the room that must be free before anything is taken again. */
  private wantedBytes = 0;
  private isBlockLogged = false;
  private phase: "open" | "draining" | "closed" = "open";
  private readonly gathering: Gathering;
  private readonly retry: Alarm;
  private readonly interval: Alarm;

  constructor(private readonly settings: CommitterSettings) {
    this.epoch = settings.newEpoch();
    this.gathering = new Gathering(settings.clock, () => this.waiting.length);
    this.retry = new Alarm(settings.clock);
    this.interval = new Alarm(settings.clock);
    settings.channel.watch((method) => {
      if (MAKE_ROOM.has(method)) this.retry.ring();
    });
  }

  get hasRoom(): boolean {
    return this.waiting.length < MOST_WAITING && this.waitingBytes < MOST_WAITING_BYTES;
  }

  room(): Promise<void> {
    if (this.hasRoom) return Promise.resolve();
    this.roomWaiters ??= Promise.withResolvers();
    return this.roomWaiters.promise;
  }

  /**
   * Resolves to `receipt` once the submission is synced, in the order of the calls. Rejects with NotAccepting, or with
   * a Refusal if it is too large.
   */
  commit<T>(submission: Submission, { canWait, shrink }: Terms, receipt: T): Promise<T> {
    const { blockedBy } = this.settings.channel;
    if (this.phase === "closed") return Promise.reject(stopping());
    if (blockedBy !== undefined && !canWait) return Promise.reject(new NotAccepting(blockedBy));
    const { promise, resolve: stored, reject: refused } = Promise.withResolvers<T>();
    this.waiting.push({ submission, canWait, shrink, receipt, stored, refused });
    this.waitingBytes += submission.bytes;
    if (!this.hasRoom) this.interval.ring();
    this.running ??= this.run();
    this.gathering.arrived();
    return promise;
  }

  /** What is submitted from now on shares no epoch with what was submitted before. */
  startEpoch(): void {
    const marker: Submission = { entries: [], bytes: 0 };
    this.epochStarts.add(marker);
    const forget = () => this.epochStarts.delete(marker);
    this.commit(marker, { canWait: true }, undefined).then(forget, forget);
  }

  /** From now on commits don't wait for their interval, and what can't be committed is refused. */
  drain(): void {
    if (this.phase === "open") this.phase = "draining";
    this.retry.ring();
    this.interval.ring();
  }

  async close(limitMs: number): Promise<void> {
    this.drain();
    if (Object.values(this.uncommitted).some(Boolean)) this.running ??= this.run();
    await waitAtMost(this.settings.clock, limitMs, this.running ?? Promise.resolve());
    this.phase = "closed";
    this.refuse(() => true, stopping());
  }

  private async run(): Promise<void> {
    const { clock, channel, commitIntervalMs } = this.settings;
    do {
      const restMs = this.lastCommitMs + commitIntervalMs - clock.monotonicMs();
      if (restMs > 0 && this.hasRoom && this.phase === "open") await this.interval.sleep(restMs);
      else await this.gathering.wait(MOST_GROUP_EVENTS);
      this.lastCommitMs = clock.monotonicMs();
      const size = this.groupSize();
      const problem = await this.commitFirst(size);
      this.gathering.committed(channel.syncMs ?? clock.monotonicMs() - this.lastCommitMs, size);
      if (problem !== undefined) await this.block(problem);
    } while (this.waiting.length > 0 || (channel.blockedBy !== undefined && this.phase === "open"));
    this.running = undefined;
  }

  private groupSize(): number {
    let [events, bytes] = [0, 0];
    const end = this.waiting.findIndex(({ submission }, index) => {
      if (this.epochStarts.size > 0 && index > 0 && this.epochStarts.has(submission)) return true;
      events += submission.entries.length;
      bytes += submission.bytes;
      return events > MOST_GROUP_EVENTS || bytes > MOST_GROUP_BYTES;
    });
    return end === -1 ? this.waiting.length : Math.max(1, end);
  }

  /** Gives the reason if nothing can be committed now. */
  private async commitFirst(size: number): Promise<string | undefined> {
    const { channel, log, newEpoch } = this.settings;
    const group = this.waiting.slice(0, size);
    if (group[0] && this.epochStarts.has(group[0].submission)) this.epoch = newEpoch();
    let stored: StoredGroup | undefined;
    const carried: Totals = { ...this.uncommitted };
    try {
      const { result, appended } = await this.append(group, carried);
      stored = appended;
      if (this.phase === "closed") return undefined;
      if (result.kind === "full") {
        this.wantedBytes = result.wantedBytes;
        return result.isDisk ? "the channel's disk is full" : 'the channel is full ("channel.maxBytes")';
      }
      if (result.kind === "refused") {
        if (size > 1) return await this.commitFirst(Math.ceil(size / 2));
        this.replaceFirst(new Refusal(result.reason, "tooLarge"));
        return undefined;
      }
    } catch (error) {
      // The failed commit may yet turn up after a crash, so its positions are never used again.
      this.epoch = newEpoch();
      const isFull = errorCode(error) === "SQLITE_FULL";
      return isFull ? "the channel's disk is full" : `the channel can't be written: ${errorText(error)}`;
    }
    addUp(this.uncommitted, { ...noTotals(), refused: -carried.refused, shed: -carried.shed });
    if (this.isBlockLogged) log.info("accepting again");
    this.isBlockLogged = false;
    channel.blockedBy = undefined;
    this.wantedBytes = 0;
    this.keep(this.waiting.slice(size));
    for (const ticket of group) ticket.stored(ticket.receipt);
    if (stored) this.settings.onStored?.(stored);
    return undefined;
  }

  private async append(group: readonly Ticket[], carried: Totals) {
    const { channel } = this.settings;
    const given = group.map((ticket) => ticket.submission);
    const processor = given.some((each) => each.needsProcessing) ? this.settings.processor : undefined;
    let result: CommitResult | undefined;
    let commit: Commit | undefined;
    try {
      const submissions = processor?.process(given) ?? given;
      const makesRoom = given.length === 1 && given[0]?.makesRoom === true;
      const terms = { makesRoom, wantedBytes: this.wantedBytes, isIndivisible: group.length <= 1 };
      commit = { ...groupCommit(submissions, this.epoch, carried), ...terms };
      result = await channel.store.append(commit);
      if (result.kind !== "stored") return { result };
      const { epoch, text, count } = commit;
      channel.appendedBytes += text.length;
      return { result, appended: { submissions, epoch, text, count, first: channel.ledger.nextSequence - count } };
    } catch (error) {
      if (commit) throw error;
      // The fault is in a message and not in the disk, so waiting would hold up every source for ever.
      result = { kind: "refused", reason: `the message can't be stored: ${errorText(error)}` };
      return { result };
    } finally {
      processor?.end(result?.kind === "stored");
    }
  }

  private replaceFirst(refusal: Refusal): void {
    const [ticket, ...rest] = this.waiting;
    if (ticket?.shrink) {
      this.keep([{ ...ticket, submission: ticket.shrink(refusal), shrink: undefined }, ...rest]);
    } else {
      this.keep(rest);
      ticket?.refused(refusal);
    }
  }

  private async block(reason: string): Promise<void> {
    const { channel, log } = this.settings;
    // A full channel that drains slowly blocks and opens many times a second.
    if (!this.isBlockLogged) this.isBlockLogged = log.warnRarely(reason, `not acknowledging: ${reason}`);
    channel.blockedBy = reason;
    if (this.phase !== "open") {
      // Closing as well keeps a later message from being stored ahead of one that was refused.
      this.phase = "closed";
      this.refuse(() => true, stopping());
      return;
    }
    this.refuse((ticket) => !ticket.canWait, new NotAccepting(reason));
    await this.retry.sleep(BLOCKED_RETRY_MS);
  }

  private refuse(isRefused: (ticket: Ticket) => boolean, error: Error): void {
    const refused = this.waiting.filter(isRefused);
    this.keep(this.waiting.filter((ticket) => !isRefused(ticket)));
    for (const ticket of refused) ticket.refused(error);
  }

  private keep(tickets: Ticket[]): void {
    this.waiting = tickets;
    this.waitingBytes = tickets.reduce((sum, ticket) => sum + ticket.submission.bytes, 0);
    if (!this.hasRoom) return;
    this.roomWaiters?.resolve();
    this.roomWaiters = undefined;
  }
}
