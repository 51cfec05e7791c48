// From lines to cells, by RFC 4180. The only module that knows the CSV library.
import { parse } from "csv-parse/sync";
import { linesAhead, recordAt } from "../lines.ts";

/** Lenient takes a quote in mid-cell as text, as in `5" pipe`. */
function parseQuoted(record: string, delimiter: string, isLenient: boolean): string[] | undefined {
  try {
    const options = { delimiter, record_delimiter: "\n", relax_quotes: isLenient, trim: !/\s/.test(delimiter) };
    const rows: string[][] = parse(record, options);
    return rows.length === 1 ? rows[0] : undefined;
  } catch {
    return undefined;
  }
}

/** The cells, trimmed. Undefined when a quote is not closed. */
export function cellsOf(record: string, delimiter: string): string[] | undefined {
  const cells = record.split(delimiter);
  // A call to the library costs many times what a row does, so rows that need no unescaping go around it.
  for (let index = 0; index < cells.length; index++) {
    const cell = cells[index]?.trim() ?? "";
    if (cell[0] !== '"') cells[index] = cell;
    else if (cell.indexOf('"', 1) === cell.length - 1) cells[index] = cell.slice(1, -1).trim();
    else return parseQuoted(record, delimiter, !record.includes("\n"))?.map((text) => text.trim());
  }
  return cells;
}

function hasOddQuotes(line: string): boolean {
  let isOdd = false;
  for (let at = line.indexOf('"'); at >= 0; at = line.indexOf('"', at + 1)) isOdd = !isOdd;
  return isOdd;
}

/** How many lines the row at `index` takes. A quote that nothing closes spoils only its own line. */
export function rowSpan(lines: readonly string[], index: number, delimiter: string): number {
  const line = lines[index] ?? "";
  if (!hasOddQuotes(line) || cellsOf(line, delimiter)) return 1;
  let span = 1;
  for (const next of linesAhead(lines, index + 1)) {
    span++;
    if (hasOddQuotes(next)) return parseQuoted(recordAt(lines, index, span), delimiter, false) ? span : 1;
  }
  return 1;
}
