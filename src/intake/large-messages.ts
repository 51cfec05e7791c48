// A large message is stored whole or not at all, yet in many small commits, between which other senders are served.
//
// 1. It is decoded into compressed slices, in memory. A refusal up to here has touched nothing.
// 2. The slices are staged in the channel. The last one's commit also holds the message's seal and its source's state:
//    that commit accepts the message. Slices without a seal are discarded.
// 3. Each slice goes through the rules and processing, in a commit that removes it. A start finishes what a crash cut off.

import { sleep } from "../base/clock.ts";
import { collectCopies, collectIfCrowded, restAfterCopies } from "../base/collector.ts";
import { errorText } from "../base/errors.ts";
import { HUGE_CLAIM_BYTES, type HugeTurn } from "../base/huge-turn.ts";
import type { Log } from "../base/log.ts";
import { type Allowance, intakeBudget, MemoryBudget } from "../base/memory-budget.ts";
import { Pacer } from "../base/pacer.ts";
import { prepared, type Submission } from "../channel/group.ts";
import { SEALS, type StagedSlice } from "../channel/staging.ts";
import type { Reading } from "../event/event.ts";
import { type Arrival, type Decoded, NotAccepting, Refusal } from "../event/message.ts";
import { SLICE_BYTES, SLICE_EVENTS } from "../event/size.ts";
import { OBJECT_FACTOR, type Slice, Slicer, unpack } from "./slices.ts";
import { type IntakeParts, Submissions } from "./submissions.ts";

/** Says that all of a message's slices are staged. */
export interface Seal {
  source: string;
  arrival: Arrival;
}

/** A message that has been read to its end. If it has `slices`, its readings are in those. */
export interface Cut extends Decoded {
  slices?: Slice[] | undefined;
  /** How many readings it gave, before the rules. */
  count: number;
}

const RETRY_MS = 500;
/** A decoder holds about this many copies of a message. */
const COPIES = 4;
/** The memory for one slice as objects. */
const SLICE_MEMORY_BYTES = OBJECT_FACTOR * SLICE_BYTES;
/** A message's first steps are paced apart, so that a short one does not take turns with every long one. */
const EARLY_STEPS = 8;

export class LargeMessages {
  /** Set while messages from before the start are being finished. Nothing may overtake them. */
  resuming: Promise<void> | undefined;
  private readonly earlySteps: Pacer;
  private readonly lateSteps: Pacer;
  private commitBytes = 0;
  /** No sink can drain staged slices, so they are kept to a part of the channel. */
  private stagingRoom = new MemoryBudget(0);
  /** Messages that were not accepted, and may have left slices. */
  private readonly abandoned = new Set<string>();

  constructor(
    private readonly parts: IntakeParts,
    private readonly log: Log,
    readonly budget = intakeBudget,
    private readonly sliceEvents = SLICE_EVENTS,
  ) {
    this.earlySteps = new Pacer(parts.clock);
    this.lateSteps = new Pacer(parts.clock);
  }

  /** Call it first. It resolves once the last run's messages are finished, or the channel is too full for that now. */
  async open({ resumes = true } = {}): Promise<void> {
    const { channel, clock } = this.parts;
    this.commitBytes = await channel.store.commitBytes();
    this.stagingRoom = new MemoryBudget(this.commitBytes);
    const seals = await channel.store.state(SEALS);
    const staged = await channel.store.stagedMessages();
    for (const message of staged) if (!seals.has(message)) this.abandoned.add(message);
    await this.discardAbandoned();
    if (seals.size === 0 || !resumes) return;
    const finishAll = async () => {
      for (const message of new Set([...staged, ...seals.keys()])) {
        const seal = seals.get(message);
        if (seal !== undefined) await this.finish(message, JSON.parse(seal));
      }
      this.resuming = undefined;
    };
    this.log.info(`storing the rest of ${seals.size} large messages from before the start`);
    this.resuming = finishAll();
    while (this.resuming !== undefined && channel.blockedBy === undefined)
      await Promise.race([this.resuming, sleep(clock, 50)]);
  }

  /** Step 1. Throws what decoding throws, a Refusal, or NotAccepting once the gateway has stopped. */
  async cut(
    steps: AsyncIterable<Decoded>,
    isWanted: (reading: Reading) => boolean,
    memory: Allowance,
    turn: HugeTurn,
  ): Promise<Cut> {
    const slicer = new Slicer(this.sliceEvents, this.commitBytes, isWanted);
    const iterator = steps[Symbol.asyncIterator]();
    let last: Decoded | undefined;
    let decoderBytes = 0;
    const step = async () => {
      if (slicer.count > 0 || decoderBytes > SLICE_BYTES) collectIfCrowded();
      const { done, value } = await iterator.next();
      if (done) return false;
      last = value;
      if (value.needsBytes !== undefined) collectCopies(decoderBytes / COPIES);
      decoderBytes = value.needsBytes ?? decoderBytes;
      await slicer.add(value.readings);
      return true;
    };
    try {
      for (let taken = 0, hasMore = true; hasMore; taken++) {
        await memory.resize(decoderBytes + slicer.heldBytes + SLICE_BYTES);
        if (decoderBytes >= HUGE_CLAIM_BYTES) await turn.take();
        if (this.parts.committer.isClosed) throw new NotAccepting("the gateway is stopping");
        hasMore = await (taken < EARLY_STEPS ? this.earlySteps : this.lateSteps).run(step);
      }
    } finally {
      await iterator.return?.();
    }
    await restAfterCopies(decoderBytes / COPIES);
    const readings = await slicer.end();
    await memory.resize(slicer.heldBytes + (readings ? 0 : SLICE_MEMORY_BYTES));
    if (!slicer.hasHuge) turn.release();
    const slices = readings ? undefined : slicer.slices;
    return { readings: readings ?? [], slices, count: slicer.count, state: last?.state, replies: last?.replies };
  }

  /**
   * Steps 2 and 3. `sealing` commits with the seal. Rejects, having accepted nothing, as `Committer.commit` does.
   * Otherwise it empties `slices`, and resolves once they are all events, or the gateway stops.
   */
  async store(slices: Slice[], seal: Seal, sealing: Submission, canWait: boolean): Promise<void> {
    const message = crypto.randomUUID();
    let restBytes = slices.reduce((sum, { data }) => sum + data.length, 0);
    using room = this.stagingRoom.open("decoding");
    await room.resize(restBytes);
    await this.discardAbandoned();
    const state = [...(sealing.state ?? []), { space: SEALS, key: message, value: JSON.stringify(seal) }];
    try {
      for (const slice of slices) {
        const staged = { slice: { ...slice, message }, wantedBytes: restBytes };
        const submission = slice === slices.at(-1) ? { ...sealing, state } : { entries: [] };
        await this.parts.committer.commit({ ...submission, staged, bytes: slice.data.length }, { canWait }, undefined);
        restBytes -= slice.data.length;
      }
    } catch (error) {
      this.abandoned.add(message);
      await this.discardAbandoned();
      throw error;
    }
    slices.length = 0;
    await this.finish(message, seal);
  }

  /** What a failing disk keeps is tried again before the next large message, or at the next start. */
  private async discardAbandoned(): Promise<void> {
    try {
      for (const message of this.abandoned) {
        while (await this.parts.channel.store.discardSlice(message));
        this.abandoned.delete(message);
      }
    } catch (error) {
      this.log.debug(`slices are discarded later: ${errorText(error)}`);
    }
  }

  /** Step 3. It never rejects. */
  private async finish(message: string, { source, arrival }: Seal): Promise<void> {
    const { channel, committer, clock } = this.parts;
    const submissions = new Submissions(source, this.log, this.parts);
    for (let isDone = false; !isDone; ) {
      try {
        const slice = await channel.store.nextSlice(message);
        if (slice) {
          collectIfCrowded();
          const readings = await this.lateSteps.run(() => unpack(slice.data));
          await this.commitReadings(readings.slice(slice.done), slice, submissions, arrival);
        }
        isDone = !slice;
      } catch (error) {
        // Closing keeps a later message of the same sender from being stored ahead of the rest.
        if (!committer.isOpen) return await committer.close(0);
        this.log.warnRarely("slice", `cannot go on with a large message just now: ${errorText(error)}`);
        await sleep(clock, RETRY_MS);
      }
    }
    // A seal that stays has no slices, and goes at the next start.
    await channel.store.note([{ space: SEALS, key: message, value: null }]).catch(() => {});
  }

  /** Processing can make a slice too large for one commit. It is halved then, and a lone reading is a dead letter. */
  private async commitReadings(readings: Reading[], slice: StagedSlice, submissions: Submissions, arrival: Arrival) {
    const { committer } = this.parts;
    const count = readings.length;
    const unstaged = { id: slice.id, count, bytes: (slice.data.length * count) / slice.count };
    const submission = await prepared(await this.lateSteps.run(() => submissions.part({ readings }, arrival)));
    const instead = (cause: Refusal) => ({ ...submissions.cutReading(readings[0] as Reading, cause), unstaged });
    try {
      await committer.commit(
        { ...submission, unstaged },
        { canWait: true, instead: count > 1 ? undefined : instead },
        0,
      );
    } catch (error) {
      if (!(error instanceof Refusal) || count === 1) throw error;
      const half = count >> 1;
      await this.commitReadings(readings.slice(0, half), slice, submissions, arrival);
      await this.commitReadings(readings.slice(half), slice, submissions, arrival);
    }
  }
}
