import type { DecodeContext } from "./context.ts";
import type { Format } from "./format.ts";
import { invalidJson, readLooseJsonIfValid, spellingIn } from "./json-text.ts";
import { type LineReader, linesAhead, singleLineReader } from "./lines.ts";
import { isBlank } from "./text.ts";

function isJson(line: string): boolean {
  try {
    return readLooseJsonIfValid(line) !== undefined;
  } catch {
    return false;
  }
}

/** Tells JSON Lines, even with a damaged first line, from one document spread over lines. */
export function isJsonLines(lines: readonly string[]): boolean {
  const [first = "", ...next] = linesAhead(lines, 0)
    .filter((line) => !isBlank(line))
    .take(3);
  if (isJson(first)) return true;
  const isLeftOpen = /[[{,:]/.test(first.trimEnd().slice(-1));
  const isRecord = (line: string) => line.startsWith("{") && isJson(line);
  return next.length > (isLeftOpen ? 1 : 0) && next.every(isRecord);
}

export function jsonLinesReader(format: Format, context: DecodeContext): LineReader {
  return singleLineReader(format.name, true, (line) => {
    if (isBlank(line)) return;
    const document = readLooseJsonIfValid(line);
    if (document === undefined) throw invalidJson(line);
    format.readDocument?.(document, context, spellingIn(line));
  });
}
