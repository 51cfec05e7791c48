// Takes in a file that a site exported, by the same marks as the link.
import { systemClock as clock } from "../../base/clock.ts";
import type { ImportResult } from "../../contracts/fleet.ts";
import type { Intake } from "../../contracts/source.ts";
import { Refusal } from "../../event/message.ts";
import { type ExportHeader, FILE_DICTIONARY_BYTES, openExport, receiptText } from "../../protocols/hub/export-file.ts";
import { createDecoder, decodeBatch } from "./decoding.ts";
import type { Site } from "./site.ts";

/** A full channel makes the link wait, but someone waits for a command. */
const BLOCKED_MS = 10_000;

async function unlessBlocked<T>(intake: Intake, work: Promise<T>): Promise<T> {
  const blocked = Promise.withResolvers<never>();
  const timer = setInterval(() => intake.blockedBy && blocked.reject(new Error(intake.blockedBy)), BLOCKED_MS);
  return await Promise.race([work, blocked.promise]).finally(() => clearInterval(timer));
}

export async function importFile(
  path: string,
  intake: Intake,
  siteOf: (header: ExportHeader) => Site,
): Promise<ImportResult> {
  await using file = await openExport(path);
  const site = siteOf(file.header);
  const decoder = createDecoder(site.name, FILE_DICTIONARY_BYTES);
  const marks = new Map<string, number>();
  let [events, stored] = [0, 0];
  const hadBacklog = site.hasBacklog ?? site.record.isExpected ?? false;
  try {
    for await (const packed of file.batches()) {
      const batch = await decodeBatch(decoder, packed);
      stored += await unlessBlocked(
        intake,
        site.store([{ ...batch, hasBacklog: true }], () => false),
      );
      events += batch.readings.length;
      marks.set(batch.stream, batch.positions.at(-1) ?? 0);
    }
  } catch (error) {
    const advice = error instanceof Refusal ? 'remove the next one at the site with "cygnet skip"' : "import it again";
    const cause = (error as Error).message;
    throw new Error(`stopped after ${events} events of ${path}: ${cause}\n  Nothing is stored twice if you ${advice}`);
  } finally {
    site.expectBacklog(hadBacklog).catch(() => {});
  }
  site.update({ lastSeenMs: site.record.lastSeenMs ?? clock.wallMs() });
  const { gatewayId, sink } = file.header;
  const receipt = receiptText({ gatewayId, sink, site: site.name, events, marks: [...marks] });
  return { site: site.name, events, repeats: events - stored, receipt };
}
