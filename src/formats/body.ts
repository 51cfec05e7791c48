// Hands the body of a message to its format.
import { readCbor, startsLikeCbor } from "./cbor.ts";
import type { DecodeContext } from "./context.ts";
import { auto, formatOfText } from "./detect.ts";
import type { Format } from "./format.ts";
import { isJsonLines, jsonLinesReader } from "./json-lines.ts";
import { invalidJson, readLooseJsonIfValid, spellingIn } from "./json-text.ts";
import { type LineReader, readAllLines } from "./lines.ts";
import { contentType, isBlank, readText, splitLines } from "./text.ts";

/** Undefined if the text is one piece, and not a record a line. */
export function lineReaderFor(
  format: Format,
  lines: readonly string[],
  context: DecodeContext,
): LineReader | undefined {
  return format.readDocument && isJsonLines(lines)
    ? jsonLinesReader(format, context)
    : format.openLines?.(lines, context);
}

export function holdsCbor(bytes: Uint8Array, format: Format, { message }: DecodeContext): boolean {
  return format !== auto && !!format.readDocument && (startsLikeCbor(bytes) || contentType(message).endsWith("cbor"));
}

function readWords(text: string, format: Format, context: DecodeContext): void {
  const document = format.readDocument && readLooseJsonIfValid(text);
  if (document !== undefined) format.readDocument?.(document, context, spellingIn(text));
  else if (format.readText) format.readText(text, context);
  else if (!isBlank(text)) {
    const lines = splitLines(text);
    const reader = lineReaderFor(format, lines, context);
    if (!reader) throw invalidJson(text);
    readAllLines(reader, lines);
  }
}

/** `format` is that of `statedFormat`, and not a stateful one. */
export function readBody(bytes: Uint8Array, format: Format, context: DecodeContext): void {
  if (holdsCbor(bytes, format, context)) {
    for (const document of readCbor(bytes)) format.readDocument?.(document, context, String);
    return;
  }
  const text = readText(bytes, context.input.options.encoding);
  readWords(text, format === auto && !isBlank(text) ? formatOfText(text, context.message, bytes) : format, context);
}
