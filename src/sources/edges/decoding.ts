// Decodes sites' batches within the memory budget.

import { type Clock, sleep } from "../../base/clock.ts";
import type { Allowance } from "../../base/memory-budget.ts";
import { Mutex } from "../../base/mutex.ts";
import { inTurns } from "../../base/turns.ts";
import { parseJsonIfValid, readJsonIfValid } from "../../formats/json-text.ts";
import { MAX_ATTRIBUTES } from "../../formats/limits.ts";
import { PieceParser, parseWhole } from "../../formats/long-json.ts";
import { BatchDecoder, type DecodedBatch } from "../../protocols/hub/decoder.ts";
import { HAS_BACKLOG, HAS_OVERTAKEN } from "../../protocols/hub/messages.ts";

export interface PackedBatch {
  flags: number;
  bytes: Buffer;
}

export type SiteBatch = DecodedBatch & { hasBacklog: boolean };

/** Batches that have gathered go into one commit, up to about this much memory. */
const ENOUGH_BYTES = 1_500_000;

/** What a batch takes is known only once it is decoded. So just one at a time is, until the budget has room for it. */
const oneAtATime = new Mutex();

function longParser() {
  const parser = new PieceParser(parseJsonIfValid);
  return (line: string) => parseWhole(line, parser);
}

export function createDecoder(site: string, dictionaryBytes: number): BatchDecoder {
  return new BatchDecoder({
    site,
    dictionaryBytes,
    mostAttributes: MAX_ATTRIBUTES,
    parseJson: readJsonIfValid,
    longParser,
  });
}

export async function decodeBatch(decoder: BatchDecoder, { flags, bytes }: PackedBatch): Promise<SiteBatch> {
  const batch = await inTurns(decoder.decode(bytes));
  if (flags & HAS_OVERTAKEN) for (const { origin } of batch.readings) if (origin) origin.overtook = true;
  return { ...batch, hasBacklog: (flags & HAS_BACKLOG) !== 0 };
}

/** Decodes what `next` gives, until there is enough or a fault. `held` then covers the batches. */
export function decodeSome(decoder: BatchDecoder, held: Allowance, next: () => PackedBatch | undefined, clock: Clock) {
  return oneAtATime.run(async () => {
    const batches: SiteBatch[] = [];
    let bytes = 0;
    let fault: unknown;
    try {
      for (let packed = next(); packed; packed = bytes < ENOUGH_BYTES ? next() : undefined) {
        const batch = await decodeBatch(decoder, packed);
        batches.push(batch);
        bytes += batch.bytes;
      }
    } catch (error) {
      fault = error;
    }
    await held.resize(bytes);
    // Otherwise a thousand sites' batches would be decoded with no turn for anything else.
    await sleep(clock, 0);
    return { batches, fault };
  });
}
