// Takes dead letters back into the channel, or discards them.

import { HUGE_BYTES } from "../base/collector.ts";
import { errorText } from "../base/errors.ts";
import type { Channel } from "../channel/channel.ts";
import type { Committer } from "../channel/committer.ts";
import type { EventLetter, Letter, LetterFilter, LetterPage } from "../channel/dead-letters.ts";
import { prepared, type Submission } from "../channel/group.ts";
import { NotAccepting } from "../contracts/source.ts";
import type { Event } from "../event/event.ts";
import { Refusal } from "../event/message.ts";
import { decodeSegment, entryOf } from "../event/segment-text.ts";
import type { Rules } from "../rules/rules.ts";
import type { SourceIntake } from "./intake.ts";
import { reapplyRules } from "./reapply.ts";

export interface ReplayParts {
  channel: Channel;
  committer: Committer;
  intakes: ReadonlyMap<string, SourceIntake>;
  sinks: readonly string[];
  redact(text: string): string;
  rules: Rules;
}

export interface ReplayOptions {
  /** Takes rejected events through today's rules. Unreadable messages always go through them. */
  throughRules?: boolean | undefined;
  /** The source that the rules are to take the events to have come from. */
  from?: string | undefined;
}

export interface ReplayResult {
  replayed: number;
  /** These stay dead letters. */
  failed: number;
  /** The first few. */
  failures: { id: number; reason: string }[];
}

const MOST_FAILURES_SHOWN = 20;

export function eventOf(letter: EventLetter): Event {
  return decodeSegment(letter.text, "", [0])[0] as Event;
}

/** Ends with the letters that were there at the start, so that a replay does not meet its own failures again. */
export async function* letterPages(channel: Channel, filter: LetterFilter, start = 0): AsyncGenerator<Letter[]> {
  const end = channel.ledger.nextLetter;
  for (let after: number | undefined = start; after !== undefined && after < end; ) {
    const { letters, nextAfter }: LetterPage = await channel.store.letters(filter, after);
    yield letters.filter((letter) => letter.id < end);
    after = nextAfter;
  }
}

export async function purgeLetters(channel: Channel, filter: LetterFilter): Promise<number> {
  let purged = 0;
  for await (const letters of letterPages(channel, filter))
    purged += await channel.store.purge(letters.map(({ id }) => id));
  return purged;
}

function store(
  letter: Letter,
  { sinks, intakes, committer, rules }: ReplayParts,
  { throughRules, from }: ReplayOptions,
): Promise<unknown> {
  if ("sink" in letter) {
    if (!sinks.includes(letter.sink)) throw new Error(`sink "${letter.sink}" is no longer configured`);
    const sources = from === undefined ? [...intakes.keys()] : [from];
    const event = throughRules ? reapplyRules(eventOf(letter), letter.sink, rules, sources) : eventOf(letter);
    const entries = [{ ...entryOf(event), to: [letter.sink] }];
    const submission = { entries, bytes: letter.text.length, replayed: [letter.id] };
    const commit = (ready: Submission) => committer.commit(ready, { canWait: false }, 0);
    // A huge letter is the last of its page, so no other can get ahead of it meanwhile.
    return submission.bytes < HUGE_BYTES ? commit(submission) : prepared(submission).then(commit);
  }
  if (letter.isCut) throw new Error("only the start of this oversized message was kept");
  const intake = intakes.get(letter.source);
  if (!intake) throw new Error(`source "${letter.source}" is no longer configured`);
  return intake.replay(letter, letter.id);
}

/** A letter is removed in the commit that stores its events, so a crash neither loses nor repeats it. */
export async function replayLetters(
  parts: ReplayParts,
  filter: LetterFilter,
  options: ReplayOptions = {},
): Promise<ReplayResult> {
  const result: ReplayResult = { replayed: 0, failed: 0, failures: [] };
  let isBlocked = false;
  async function replay(letter: Letter): Promise<void> {
    try {
      await store(letter, parts, options);
      result.replayed++;
    } catch (error) {
      isBlocked ||= error instanceof NotAccepting;
      const reason = parts.redact(errorText(error));
      if (result.failed++ < MOST_FAILURES_SHOWN) result.failures.push({ id: letter.id, reason });
      const hasNewReason = error instanceof Refusal && reason !== letter.reason;
      // A full disk only leaves the old reason.
      if (hasNewReason) await parts.channel.store.restate(letter.id, reason).catch(() => {});
    }
  }
  for await (const letters of letterPages(parts.channel, filter)) {
    // Going on once there is room again would put later letters ahead of those that were refused.
    if (isBlocked) result.failed += letters.length;
    else await Promise.all(letters.map(replay));
  }
  return result;
}
