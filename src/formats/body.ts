// Hands the body of a message to its format.
import { readCbor } from "./cbor.ts";
import { csvReader } from "./csv/csv.ts";
import { formatOfText, isCbor, refuseBinary } from "./detect.ts";
import { type DocumentFormat, isDocumentFormat, isJsonLines, jsonLinesReader, readDocument } from "./documents.ts";
import { readForm } from "./form.ts";
import { invalidJson, readLooseJsonIfValid, spellingIn } from "./json-text.ts";
import { lineProtocolReader } from "./line-protocol.ts";
import { type LineReader, readAllLines } from "./lines.ts";
import type { Format } from "./options.ts";
import { NO_FIELDS, type Scope } from "./scope.ts";
import { isBlank, readText, splitLines } from "./text.ts";
import { readUltralight } from "./ultralight.ts";
import { bareValue } from "./values.ts";

/** Undefined if the text is one piece, and not a record a line. */
export function lineReaderFor(format: Format, lines: readonly string[], scope: Scope): LineReader | undefined {
  if (format === "line-protocol") return lineProtocolReader(scope);
  if (format === "csv") {
    refuseBinary(lines);
    return csvReader(lines, scope);
  }
  return isDocumentFormat(format) && isJsonLines(lines) ? jsonLinesReader(format, scope) : undefined;
}

function readBareValue(text: string, scope: Scope): void {
  const entityId = scope.entityId(NO_FIELDS);
  const attribute = { name: scope.template("attribute") || "value", value: bareValue(text) };
  scope.add(entityId, scope.entityType(NO_FIELDS), scope.queryTime(entityId), [attribute]);
}

function readOneDocument(text: string, format: DocumentFormat, scope: Scope): boolean {
  const document = readLooseJsonIfValid(text);
  if (document !== undefined) readDocument(document, format, scope, spellingIn(text));
  return document !== undefined;
}

function readWords(text: string, format: Format, scope: Scope): void {
  if (format === "form") readForm(text, scope);
  // An IoT Agent's devices may send their readings in the query parameter `d`.
  else if (format === "ultralight") readUltralight(isBlank(text) ? (scope.query?.get("d") ?? "") : text, scope);
  else if (isBlank(text)) return;
  else if (format === "value") readBareValue(text, scope);
  else if (!isDocumentFormat(format) || !readOneDocument(text, format, scope)) {
    const lines = splitLines(text);
    const reader = lineReaderFor(format, lines, scope);
    if (!reader) throw invalidJson(text);
    readAllLines(reader, lines);
  }
}

export function holdsCbor(bytes: Uint8Array, format: Format, scope: Scope): boolean {
  return format !== "auto" && isDocumentFormat(format) && isCbor(scope.message, bytes);
}

/** `format` is that of `statedFormat`, and not Sparkplug, which alone has a memory. */
export function readBody(bytes: Uint8Array, format: Format, scope: Scope): void {
  if (isDocumentFormat(format) && holdsCbor(bytes, format, scope)) {
    for (const document of readCbor(bytes)) readDocument(document, format, scope, String);
    return;
  }
  const text = readText(bytes, scope.input.options.encoding);
  readWords(text, format === "auto" && !isBlank(text) ? formatOfText(text, scope.message, bytes) : format, scope);
}
