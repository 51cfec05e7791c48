// Cuts a sheet's XML into shorter sheets. The library holds ten times what it reads, and slows down over many rows.
import { Buffer } from "node:buffer";

/** A sheet of its own, whose rows are numbered from 1. */
export interface Stretch {
  xml(): Uint8Array;
  rowsBefore: number;
}

const MOST_BYTES = 2 ** 20;
/** With the empty ones, which the library fills in. */
const MOST_ROWS = 100_000;
const ROW = /<(?:\w+:)?row[\s>]/g;
const END_OF_ROWS = /<\/(?:\w+:)?sheetData\s*>/;
const NUMBERED = /(<(?:\w+:)?(?:row|c)(?:\s[^<>]*?)?\sr=["'][A-Z]*)(\d+)/g;
/** A row's number is on its own tag, or else on that of its first cell. */
const LOOKED_AT_CHARACTERS = 1000;

/** `xml` has a character for each byte. */
export function stretchesOf(xml: string): Stretch[] {
  const [first, end] = [xml.search(ROW), xml.search(END_OF_ROWS)];
  const cuts = [{ at: first, rowsBefore: 0 }];
  for (const { index: at } of xml.slice(0, Math.max(end, 0)).matchAll(ROW)) {
    const [numbered] = xml
      .slice(at, at + LOOKED_AT_CHARACTERS)
      .matchAll(NUMBERED)
      .take(1);
    const isOwn = numbered && !xml.slice(at + 1, at + numbered.index + 5).match(ROW);
    const [rowsBefore, last = { at, rowsBefore: 0 }] = [isOwn ? Number(numbered[2]) - 1 : 0, cuts.at(-1)];
    const isDue = at - last.at > MOST_BYTES || rowsBefore - last.rowsBefore > MOST_ROWS;
    if (isDue && rowsBefore > last.rowsBefore) cuts.push({ at, rowsBefore });
  }
  if (cuts.length === 1) return [{ xml: () => Buffer.from(xml, "latin1"), rowsBefore: 0 }];
  return cuts.map(({ at, rowsBefore }, index) => ({
    rowsBefore,
    xml() {
      const rows = xml.slice(at, cuts[index + 1]?.at ?? end);
      const renumbered = rows.replace(NUMBERED, (_, tag: string, row: string) => tag + (Number(row) - rowsBefore));
      return Buffer.from(xml.slice(0, first) + renumbered + xml.slice(end), "latin1");
    },
  }));
}
