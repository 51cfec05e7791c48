import { errorText } from "../base/errors.ts";
import { isCorruption } from "./database.ts";
import type { ChannelTables } from "./ledger.ts";
import { isIntact, type SegmentRow } from "./segments.ts";

export interface VerifyStep {
  segments: number;
  events: number;
  problems: string[];
  /** The segment id to go on after, unless this was the last step. */
  nextAfter: number | undefined;
}

const SEGMENTS_A_STEP = 50;

function structureProblems({ db, ledger }: ChannelTables): string[] {
  const problems = db
    .runPragma("integrity_check(20)")
    .map(String)
    .filter((line) => line !== "ok");
  const missing = "SELECT DISTINCT segment FROM holds WHERE segment NOT IN (SELECT id FROM segments) LIMIT 20";
  for (const { segment } of db.all<{ segment: number }>(missing)) problems.push(`segment ${segment} is missing`);
  const staged = db.first<{ events: number }>("SELECT total(count - done) AS events FROM staged")?.events;
  if (staged !== ledger.staged)
    problems.push(`${ledger.staged} readings of large messages are counted, but ${staged} are there`);
  for (const [sink, { queued, parked }] of ledger.sinks) {
    const held = db.first<{ events: number }>("SELECT total(count) AS events FROM holds WHERE sink = ?", sink)?.events;
    if (held !== queued + parked) problems.push(`sink "${sink}" counts ${queued + parked} events, but holds ${held}`);
  }
  return problems;
}

/** Checks some segments' checksums, and in the last step the file's structure. It changes nothing. */
export function verifyStep(tables: ChannelTables, after: number): VerifyStep {
  try {
    const sql = `SELECT * FROM segments WHERE id > ? ORDER BY id LIMIT ${SEGMENTS_A_STEP}`;
    const rows = tables.db.all<SegmentRow>(sql, after);
    const damaged = rows.filter((row) => !isIntact(row));
    return {
      segments: rows.length,
      events: rows.reduce((sum, row) => sum + row.count, 0),
      problems:
        rows.length === 0
          ? structureProblems(tables)
          : damaged.map(({ id, count }) => `segment ${id} with ${count} events fails its checksum`),
      nextAfter: rows.at(-1)?.id,
    };
  } catch (error) {
    if (!isCorruption(error)) throw error;
    return { segments: 0, events: 0, problems: [errorText(error)], nextAfter: undefined };
  }
}
