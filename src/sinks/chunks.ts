// For stores that take less in one request than a sub-batch holds.

import { errorText } from "../base/errors.ts";
import { type Outcome, type SubBatch, type Verdict, WRITTEN } from "../contracts/sink.ts";
import type { Event } from "../event/event.ts";
import { joined, type Text } from "./text.ts";

/** One record of a request. An event may have several, or none. */
export interface Piece {
  /** The event's place in its sub-batch. */
  readonly eventIndex: number;
  readonly json: Text;
  /** Two pieces with the same key never share a request. */
  readonly key?: string | undefined;
  /** Why the event can't be sent at all. */
  readonly refusal?: string;
}

export interface Limits {
  readonly count: number;
  readonly bytes: number;
}

/** If `encode` throws, that event alone is rejected. */
export function piecesOf(events: readonly Event[], encode: (event: Event) => Pick<Piece, "json" | "key">[]): Piece[] {
  return events.flatMap((event, eventIndex): Piece[] => {
    try {
      return encode(event).map((piece) => ({ ...piece, eventIndex }));
    } catch (error) {
      return [{ eventIndex, json: "", refusal: errorText(error) }];
    }
  });
}

/** `before` and `after` go around the array. */
export function jsonArray(pieces: readonly Piece[], before = "", after = ""): Text {
  const items = pieces.flatMap(({ json }, index) => (index > 0 ? [",", json] : [json]));
  return joined([`${before}[`, ...items, `]${after}`]);
}

/** Keeps the order. A piece that is too large gets a chunk of its own. */
export function chunksOf<P extends Piece>(pieces: readonly P[], limits: Limits): P[][] {
  const chunks: P[][] = [];
  const keys = new Set<string | undefined>();
  let bytes = 0;
  for (const piece of pieces) {
    const size = Buffer.byteLength(piece.json) + 1;
    const last = chunks.at(-1);
    if (last && last.length < limits.count && bytes + size <= limits.bytes && !keys.has(piece.key)) last.push(piece);
    else {
      chunks.push([piece]);
      keys.clear();
      bytes = 0;
    }
    bytes += size;
    if (piece.key !== undefined) keys.add(piece.key);
  }
  return chunks;
}

export const OUT_OF_TIME: Verdict = {
  kind: "unavailable",
  reason: 'the store is too slow for a whole batch within "timeout"',
};

/** Tells when a write should start no more requests. Past its deadline, all that it achieved would be sent again. */
export function lateness(timeoutMs: number): () => boolean {
  const lateAtMs = performance.now() + (2 / 3) * timeoutMs;
  return () => performance.now() > lateAtMs;
}

const mustWait = ({ kind }: Verdict) => kind === "unavailable" || kind === "failed";

/**
 * Sends the chunks in turn, until one must wait, and gives each event's verdict. `send` answers for a chunk or for each
 * of its pieces. A rejected chunk is halved here, since delivery would send the chunks before it again.
 */
export async function sendChunks<P extends Piece>(
  eventCount: number,
  chunks: readonly P[][],
  send: (chunk: P[]) => Promise<Outcome>,
  isLate: () => boolean,
): Promise<{ kind: "each"; verdicts: Verdict[] }> {
  const verdicts = new Array<Verdict>(eventCount).fill(WRITTEN);
  let stuck: Verdict | undefined;

  async function settle(chunk: P[]): Promise<void> {
    const outcome = stuck ?? (await send(chunk).catch(unavailable));
    if (outcome.kind === "rejected" && chunk.length > 1) {
      const middle = Math.ceil(chunk.length / 2);
      await settle(chunk.slice(0, middle));
      return await settle(chunk.slice(middle));
    }
    for (const [index, { eventIndex }] of chunk.entries()) {
      const verdict = outcome.kind === "each" ? (outcome.verdicts[index] ?? unavailable("no answer came")) : outcome;
      if (mustWait(verdict)) stuck ??= verdict;
      if (mustWait(verdict) || verdicts[eventIndex] === WRITTEN) verdicts[eventIndex] = verdict;
    }
    if (isLate()) stuck ??= OUT_OF_TIME;
  }

  for (const chunk of chunks) {
    for (const { eventIndex, refusal } of chunk)
      if (refusal) verdicts[eventIndex] = { kind: "rejected", reason: refusal };
    const sendable = chunk.filter(({ refusal }) => !refusal);
    if (sendable.length > 0) await settle(sendable);
  }
  return { kind: "each", verdicts };
}

/** Carries a verdict out of the steps of a write. */
export class Halt extends Error {
  constructor(readonly verdict: Exclude<Verdict, { kind: "written" }>) {
    super(verdict.reason);
  }
}

function unavailable(error: unknown): Verdict {
  return error instanceof Halt ? error.verdict : { kind: "unavailable", reason: errorText(error) };
}

/** Writes one sub-batch after another, and tries no more once the store is unavailable. */
export async function writeInTurn(
  batches: readonly SubBatch[],
  timeoutMs: number,
  write: (batch: SubBatch, isLate: () => boolean) => Promise<Outcome>,
) {
  const isLate = lateness(timeoutMs);
  const outcomes: Outcome[] = [];
  let outage: Verdict | undefined;
  for (const batch of batches) {
    const outcome = outage ?? (await write(batch, isLate).catch(unavailable));
    outage = (outcome.kind === "each" ? outcome.verdicts : [outcome]).find(({ kind }) => kind === "unavailable");
    if (isLate()) outage ??= OUT_OF_TIME;
    outcomes.push(outcome);
  }
  return outcomes;
}
