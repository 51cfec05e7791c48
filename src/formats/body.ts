// Hands the body of a message to its format.

import { Refusal } from "../event/message.ts";
import { isJsonNumber } from "../event/values.ts";
import { readCbor, startsLikeCbor } from "./cbor.ts";
import type { DecodeContext } from "./context.ts";
import { auto, formatOfText } from "./detect.ts";
import type { Format } from "./format.ts";
import { isJsonLines, jsonLinesReader, readJsonText } from "./json-lines.ts";
import { invalidJson } from "./json-text.ts";
import { LOOKAHEAD_CHARACTERS } from "./limits.ts";
import { atLine, type LineReader, lineChunksIn, RecordCursor } from "./lines.ts";
import { DONE, type Steps } from "./steps.ts";
import { contentType, firstLines, isBlank, readText, refuseXml, statedEncoding, withPlainLineEnds } from "./text.ts";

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

function* readLines(text: string, format: Format, context: DecodeContext): Steps {
  const cursor = new RecordCursor((lines) => lineReaderFor(format, lines, context));
  for (const chunk of lineChunksIn(text)) {
    cursor.push(chunk);
    if (text.length > LOOKAHEAD_CHARACTERS) yield;
    if (cursor.isOnePiece) {
      refuseXml(firstLines(text));
      throw invalidJson(text);
    }
    try {
      for (let reader = cursor.next(); reader; reader = cursor.next()) {
        if (cursor.record.length > LOOKAHEAD_CHARACTERS) yield;
        const steps = reader.read(cursor.record, cursor.isUnended);
        if (steps !== DONE) yield* steps;
        if (context.isPauseDue(cursor.record.length)) yield;
      }
    } catch (error) {
      throw error instanceof Refusal ? atLine(cursor.line, error) : error;
    }
    if (!chunk.isLast) yield;
  }
}

/** An empty body is no mistake, unless the readings are in the query string, where this format does not look. */
function refuseReadingsInQuery({ query }: DecodeContext): void {
  const isReading = ([name, text]: [string, string]) =>
    name === "d" ? text.includes("|") : name.length > 1 && isJsonNumber(text);
  if (query && [...query].some(isReading)) {
    throw new Refusal('the body is empty, and the query string is not read: set "format" to "form" or "ultralight"');
  }
}

/** `stated` is the format of `statedFormat`, and one that reads text or documents. */
export function readBody(bytes: Uint8Array, stated: Format, context: DecodeContext): Steps {
  if (holdsCbor(bytes, stated, context)) {
    return readCbor(bytes, (document) => stated.readDocument?.(document, context, String) ?? DONE);
  }
  const text = readText(bytes, statedEncoding(context.message, context.input.options.encoding));
  if (!stated.readText && isBlank(text)) {
    if (stated === auto) refuseReadingsInQuery(context);
    return DONE;
  }
  const format = stated === auto ? formatOfText(text, context.message, bytes) : stated;
  if (format.readText) return format.readText(withPlainLineEnds(text), context, bytes);
  if (!format.readDocument) return readLines(text, format, context);
  return readJsonText(text, format, context, () => readLines(text, format, context));
}
