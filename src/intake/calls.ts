// Takes one source's calls to the committer in their order: small ones at once, and large ones in steps.

import { sleep } from "../base/clock.ts";
import { collectCopies, HUGE_BYTES } from "../base/collector.ts";
import { HugeTurn } from "../base/huge-turn.ts";
import type { Log } from "../base/log.ts";
import type { Terms } from "../channel/committer.ts";
import { prepared, type Submission } from "../channel/group.ts";
import { noTotals } from "../channel/ledger.ts";
import type { Receipt } from "../contracts/source.ts";
import type { Reading } from "../event/event.ts";
import { type Arrival, type Decoded, NotAccepting, Refusal } from "../event/message.ts";
import { SLICE_EVENTS } from "../event/size.ts";
import type { Cut, LargeMessages } from "./large-messages.ts";
import { CallOrder, type Place } from "./order.ts";
import { excessBytes, OBJECT_FACTOR } from "./slices.ts";
import type { IntakeParts } from "./submissions.ts";

export interface Call extends Terms {
  /** Calls of one sender keep their order, and so do all that have state. Without a sender, it follows nothing. */
  sender: string | undefined;
  hasState: boolean;
  followsAll?: boolean;
  /** The memory that it holds before it is read. */
  bytes: number;
  arrival: Arrival;
  /** This and the next two may throw a Refusal. */
  read(): Decoded | AsyncIterable<Decoded>;
  submissionOf(decoded: Decoded): Submission;
  /** Asked of each reading of a large message before it is staged. */
  isWanted?(reading: Reading): boolean;
}

type Result = PromiseWithResolvers<Receipt>;

/** A message above this size waits for room by itself, since in the committer's queue it would hold up smaller ones. */
const WAITS_APART_BYTES = 256_000;
const RETRY_MS = 1000;

function placeOf({ sender, hasState, followsAll = false, bytes }: Call): Place {
  const names = sender === undefined ? [] : [`sender ${sender}`];
  return { names: hasState ? [...names, "state"] : names, followsAll, bytes };
}

async function* stepsOf({ readings, ...last }: Decoded): AsyncGenerator<Decoded> {
  for (let at = 0; at < readings.length; at += SLICE_EVENTS) yield { readings: readings.slice(at, at + SLICE_EVENTS) };
  yield { ...last, readings: [] };
}

export class Calls {
  readonly order = new CallOrder();

  constructor(
    private readonly source: string,
    private readonly log: Log,
    private readonly parts: IntakeParts,
    private readonly large: LargeMessages,
  ) {}

  /** The committer settles the promise itself, since an `await` in between would let a later call resolve first. */
  take(call: Call): Promise<Receipt> {
    const { order, large } = this;
    const result = Promise.withResolvers<Receipt>();
    if (large.resuming && !call.canWait) {
      result.reject(new NotAccepting(this.parts.channel.blockedBy ?? "a large message is still being stored"));
    } else if (large.resuming || (!order.isEmpty && order.mustWait(placeOf(call)))) {
      order.add(placeOf(call), async () => {
        await large.resuming;
        await this.start(call, result);
      });
    } else {
      const rest = this.start(call, result);
      if (rest) order.add({ ...placeOf(call), bytes: 0 }, () => rest);
    }
    return result.promise;
  }

  /** Gives a promise only if the call is not with the committer yet. */
  private start(call: Call, result: Result): Promise<void> | undefined {
    try {
      const decoded = call.read();
      if (Symbol.asyncIterator in decoded) return this.takeInSteps(call, decoded, 0, result);
      const bytes = excessBytes(decoded.readings);
      if (bytes !== undefined) return this.takeInSteps(call, stepsOf(decoded), OBJECT_FACTOR * bytes, result);
      const submission = call.submissionOf(decoded);
      const receipt = { accepted: decoded.readings.length, replies: decoded.replies };
      if (submission.bytes >= HUGE_BYTES) return this.takeHuge(call, submission, receipt, result);
      this.parts.committer.enqueue(submission, call, receipt, result);
    } catch (error) {
      this.fail(call, error, result);
    }
    return undefined;
  }

  private async takeHuge(call: Call, submission: Submission, receipt: Receipt, result: Result): Promise<void> {
    const heldBytes = submission.bytes;
    this.order.hold(heldBytes);
    await prepared(submission)
      .then((ready) => this.parts.committer.enqueue(ready, call, receipt, result), result.reject)
      .finally(() => this.order.hold(-heldBytes));
  }

  private fail(call: Call, error: unknown, result: Result): void {
    if (!(error instanceof Refusal && call.instead)) result.reject(error);
    else
      this.parts.committer.enqueue(call.instead(error, false), call, { accepted: 0, replies: error.replies }, result);
  }

  /** `heldBytes` is the memory of readings that were decoded already. */
  private async takeInSteps(
    call: Call,
    steps: AsyncIterable<Decoded>,
    heldBytes: number,
    result: Result,
  ): Promise<void> {
    const { committer } = this.parts;
    using memory = this.large.budget.open("decoding");
    using turn = new HugeTurn();
    this.order.hold(heldBytes);
    try {
      const cut = await this.large
        .cut(steps, (reading) => call.isWanted?.(reading) ?? true, memory, turn)
        .finally(() => this.order.hold(-heldBytes));
      const submission = await prepared(call.submissionOf(cut));
      collectCopies(submission.bytes);
      const receipt = { accepted: cut.count, replies: cut.replies };
      // A call that can't wait is told at once if the queue is full because the channel is.
      while (!committer.hasRoom && (call.canWait || this.parts.channel.blockedBy === undefined)) await committer.room();
      if (cut.slices || submission.bytes > WAITS_APART_BYTES) {
        await this.store(call, cut, submission);
        result.resolve(receipt);
      } else {
        committer.enqueue(submission, call, receipt, result);
      }
    } catch (error) {
      this.fail(call, error, result);
    }
  }

  private async store(call: Call, { slices = [], count, readings }: Cut, submission: Submission): Promise<void> {
    const { committer, clock } = this.parts;
    const unwanted = slices.reduce((rest, slice) => rest - slice.count, count - readings.length);
    const totals = { ...(submission.totals ?? noTotals()) };
    totals.accepted += unwanted;
    totals.filtered += unwanted;
    const counted = { ...submission, totals };
    for (;;) {
      // While the gateway stops, a refusal must close the committer, or the sender's next message could be stored.
      const canWait = call.canWait && !committer.isOpen;
      try {
        if (slices.length === 0) return await committer.commit(counted, { canWait }, undefined);
        return await this.large.store(slices, { source: this.source, arrival: call.arrival }, counted, canWait);
      } catch (error) {
        if (!(error instanceof NotAccepting) || !call.canWait || canWait) throw error;
        this.log.warnRarely("large", `a large message waits: ${error.message}`);
        if (committer.isOpen) await sleep(clock, RETRY_MS);
      }
    }
  }
}
