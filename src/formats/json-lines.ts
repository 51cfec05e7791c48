// JSON text as one document, or as one on each line.
import type { Value } from "../event/event.ts";
import type { DecodeContext } from "./context.ts";
import type { Format } from "./format.ts";
import { LongStrings, unwrapped } from "./inner-json.ts";
import { invalidJson, readLooseJsonIfValid } from "./json-text.ts";
import { type LineReader, linesAhead } from "./lines.ts";
import { isLongJson, parseLongJson } from "./long-json.ts";
import { spellingIn } from "./spellings.ts";
import { DONE, type Steps } from "./steps.ts";
import { isBlank } from "./text.ts";

function isJson(line: string): boolean {
  // Parsing a long line only to find out would take as long as reading it.
  if (isLongJson(line)) return /[\]}]/.test(line.trimEnd().slice(-1));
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

function* readLongText(text: string, format: Format, context: DecodeContext, otherwise: () => Steps): Steps {
  using strings = new LongStrings();
  const parsed = yield* parseLongJson(text, strings.prepare);
  if (!parsed) return yield* otherwise();
  const steps = parsed.envelope && format.readEnvelope?.(parsed.envelope, context);
  yield* steps ?? format.readDocument?.(yield* parsed.document(), context, parsed.spell) ?? DONE;
}

/** `otherwise` is for text that is not one document. */
export function readJsonText(text: string, format: Format, context: DecodeContext, otherwise: () => Steps): Steps {
  if (isLongJson(text)) return readLongText(text, format, context, otherwise);
  const document = readLooseJsonIfValid(text);
  if (document === undefined) return otherwise();
  const read = (value: Value) => format.readDocument?.(value, context, spellingIn(text)) ?? DONE;
  const isQuoted = typeof document === "string" && isLongJson(document);
  return isQuoted ? readLongText(document, format, context, () => read(document)) : read(unwrapped(document));
}

export function jsonLinesReader(format: Format, context: DecodeContext): LineReader {
  return {
    format: format.name,
    headLength: 0,
    isSelfClosing: true,
    read(line) {
      if (isBlank(line)) return DONE;
      return readJsonText(line, format, context, () => {
        throw invalidJson(line);
      });
    },
  };
}
