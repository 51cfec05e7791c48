import { Alarm, type Clock, waitAtMost } from "../base/clock.ts";
import { collectAfter, collectCopies } from "../base/collector.ts";
import { errorCode, errorText } from "../base/errors.ts";
import type { Log } from "../base/log.ts";
import { NotAccepting, Refusal } from "../event/message.ts";
import type { Commit, CommitResult, Shortage } from "./appending.ts";
import { Blockage, fitsSmall, fullReason, isAmple } from "./blockage.ts";
import type { Channel } from "./channel.ts";
import { Gathering } from "./gathering.ts";
import { groupCommit, type Processor, preparedText, type StoredGroup, type Submission } from "./group.ts";
import { addUp, noTotals, type Totals } from "./ledger.ts";

export interface Terms {
  /** Whether it waits while the channel is full or failing. If not, it is rejected with NotAccepting. */
  canWait: boolean;
  /** No sender waits for it, so it may wait a moment to share a sync with others, which spares flash. */
  mayLinger?: boolean;
  /** What to store, such as a dead letter, instead of rejecting with a Refusal. With `cut`, it must be small. */
  instead?(refusal: Refusal, cut: boolean): Submission;
}

interface Ticket {
  terms: Terms;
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
const MOST_WAITING_BYTES = 6_000_000;
const MOST_GROUP_EVENTS = 5000;
const MOST_GROUP_BYTES = 4_000_000;
const BLOCKED_RETRY_MS = 500;
/** The channel's methods after which a blocked commit may fit. */
const MAKE_ROOM = new Set(["settle", "deadLetter", "forgetStep", "note", "discardSlice"]);

const LINGER_MS = 1500;
const MOST_LINGERING = 1000;

const stopping = () => new NotAccepting("the gateway is stopping");

/** A large message takes many commits, which must not each wait for `commitInterval`. */
const isSlice = ({ staged, unstaged }: Submission) => staged !== undefined || unstaged !== undefined;

/** Group commit: all that arrives while one commit runs goes into the next. */
export class Committer {
  /** Counts that have no commit of their own, and go along with the next. */
  readonly uncommitted = noTotals();
  private waiting: Ticket[] = [];
  private waitingBytes = 0;
  private isLingering = false;
  private epoch: string;
  /** The empty submissions at which a new epoch begins. */
  private readonly epochStarts = new Set<Submission>();
  private running: Promise<void> | undefined;
  private roomWaiters: PromiseWithResolvers<void> | undefined;
  private lastCommitMs = Number.NEGATIVE_INFINITY;
  private readonly blockage: Blockage;
  private phase: "open" | "draining" | "closed" = "open";
  private readonly gathering: Gathering;
  private readonly retry: Alarm;
  private readonly interval: Alarm;

  constructor(private readonly settings: CommitterSettings) {
    this.epoch = settings.newEpoch();
    this.gathering = new Gathering(settings.clock, () => this.waiting.length);
    this.blockage = new Blockage(settings.channel, settings.log);
    this.retry = new Alarm(settings.clock);
    this.interval = new Alarm(settings.clock);
    settings.channel.watch((method) => {
      if (MAKE_ROOM.has(method)) this.retry.ring();
    });
  }

  get hasRoom(): boolean {
    return this.waiting.length < MOST_WAITING && this.waitingBytes < MOST_WAITING_BYTES;
  }

  /** False once the gateway is stopping. */
  get isOpen(): boolean {
    return this.phase === "open";
  }

  get isClosed(): boolean {
    return this.phase === "closed";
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
  commit<T>(submission: Submission, terms: Terms, receipt: T): Promise<T> {
    const result = Promise.withResolvers<T>();
    this.enqueue(submission, terms, receipt, result);
    return result.promise;
  }

  /** Like `commit`, for a promise that the caller has made. */
  enqueue<T>(submission: Submission, terms: Terms, receipt: T, result: PromiseWithResolvers<T>): void {
    const { blockedBy } = this.settings.channel;
    if (this.isClosed || (this.blockage.isTotal && !terms.canWait)) {
      result.reject(this.isClosed ? stopping() : new NotAccepting(blockedBy));
      return;
    }
    this.waiting.push({ submission, terms, receipt, stored: result.resolve, refused: result.reject });
    this.waitingBytes += submission.bytes;
    collectAfter(submission.bytes);
    if (blockedBy !== undefined && !this.blockage.isTotal) this.retry.ring();
    if (!this.hasRoom || isSlice(submission) || (this.isLingering && !this.mayLinger(submission, terms)))
      this.interval.ring();
    this.running ??= this.run();
    this.gathering.arrived();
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
      const lingering = this.linger();
      if (lingering) await lingering;
      const restMs = this.lastCommitMs + commitIntervalMs - clock.monotonicMs();
      const mayRest = restMs > 0 && this.hasRoom && this.isOpen;
      if (mayRest && !this.waiting.some(({ submission }) => isSlice(submission))) await this.interval.sleep(restMs);
      else await this.gathering.wait(MOST_GROUP_EVENTS);
      this.lastCommitMs = clock.monotonicMs();
      const size = this.groupSize();
      const isStuck = await this.commitFirst(size);
      this.gathering.committed(channel.syncMs ?? clock.monotonicMs() - this.lastCommitMs, size);
      if (isStuck) await this.waitForChange();
    } while (this.waiting.length > 0 || (channel.blockedBy !== undefined && this.phase === "open"));
    this.running = undefined;
  }

  private mayLinger({ isPressing }: Submission, { mayLinger }: Terms): boolean {
    return mayLinger === true && !isPressing && this.waiting.length < MOST_LINGERING;
  }

  /** Any submission that may not linger ends the wait for all. */
  private linger(): Promise<void> | undefined {
    const restMs = this.lastCommitMs + LINGER_MS - this.settings.clock.monotonicMs();
    const isWorthIt = restMs > 0 && this.isOpen && this.hasRoom && this.waiting.length > 0;
    if (!isWorthIt || !this.waiting.every(({ submission, terms }) => this.mayLinger(submission, terms)))
      return undefined;
    this.isLingering = true;
    return this.interval.sleep(restMs).finally(() => (this.isLingering = false));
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

  /** Commits the first `size` waiting submissions, or fewer. Tells whether to wait before the next try. */
  private async commitFirst(size: number): Promise<boolean> {
    const { newEpoch } = this.settings;
    const group = this.waiting.slice(0, size);
    if (group[0] && this.epochStarts.has(group[0].submission)) this.epoch = newEpoch();
    let stored: StoredGroup | undefined;
    const carried: Totals = { ...this.uncommitted };
    try {
      const { result, appended } = await this.append(group, carried);
      stored = appended;
      if (this.phase === "closed") return false;
      if (result.kind !== "stored" && size > 1) return await this.commitFirst(Math.ceil(size / 2));
      if (result.kind === "full") return this.meetShortage(result, group[0]);
      if (result.kind === "refused") {
        this.replaceFirst(new Refusal(result.reason, "tooLarge"));
        return false;
      }
    } catch (error) {
      // The failed commit may yet turn up after a crash, so its positions are never used again.
      this.epoch = newEpoch();
      const isFull = errorCode(error) === "SQLITE_FULL";
      this.blockage.begin(isFull ? fullReason(true) : `the channel can't be written: ${errorText(error)}`, true);
      return true;
    }
    addUp(this.uncommitted, { ...noTotals(), refused: -carried.refused, shed: -carried.shed });
    this.blockage.end();
    this.keep(this.waiting.slice(size));
    for (const ticket of group) ticket.stored(ticket.receipt);
    if (stored) this.settings.onStored?.(stored);
    return false;
  }

  /** A message that is too large for what is left, and can't wait, is refused alone. Smaller ones go on. */
  private meetShortage(shortage: Shortage, first: Ticket | undefined): boolean {
    const reason = fullReason(shortage.isDisk);
    const isTotal = !fitsSmall(shortage) || first?.terms.canWait === true;
    if (isTotal || !isAmple(shortage)) this.blockage.begin(reason, isTotal, shortage);
    if (isTotal) return true;
    this.refuse((ticket) => ticket === first, new NotAccepting(reason));
    return !first && this.waiting.length === 0;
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
      const ready = given[0]?.compressed && (await preparedText(given[0], submissions));
      commit = { ...groupCommit(submissions, this.epoch, carried, ready), makesRoom, isIndivisible: group.length <= 1 };
      commit.wantedBytes = Math.max(commit.wantedBytes, this.blockage.wantedBytes(group.length));
      result = await channel.store.append(commit);
      if (result.kind !== "stored") return { result };
      const { epoch, text, count } = commit;
      const textBytes = typeof text === "string" ? text.length : text.textBytes;
      channel.appendedBytes += textBytes;
      collectCopies(textBytes);
      return {
        result,
        appended: { submissions, arrived: given, epoch, text, count, first: channel.ledger.nextSequence - count },
      };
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
    if (ticket?.terms.instead) {
      this.keep([
        { ...ticket, submission: ticket.terms.instead(refusal, true), terms: { canWait: ticket.terms.canWait } },
        ...rest,
      ]);
    } else {
      this.keep(rest);
      ticket?.refused(refusal);
    }
  }

  private async waitForChange(): Promise<void> {
    if (this.phase !== "open") {
      // Closing as well keeps a later message from being stored ahead of one that was refused.
      this.phase = "closed";
      this.refuse(() => true, stopping());
      return;
    }
    if (this.blockage.isTotal)
      this.refuse((ticket) => !ticket.terms.canWait, new NotAccepting(this.settings.channel.blockedBy));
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
