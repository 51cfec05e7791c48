// The formats that are written in JSON or CBOR, and the choice among them by shape.
import type { Value, ValueObject } from "../event/event.ts";
import { isValueObject } from "../event/json.ts";
import { isForwardedEvent, readForwarded } from "./cygnet.ts";
import { readJson } from "./json.ts";
import { invalidJson, readLooseJsonIfValid, type Spelling, spellingIn } from "./json-text.ts";
import { type LineReader, linesAhead, singleLineReader } from "./lines.ts";
import { isChirpstack, isTtn, readChirpstack, readTtn } from "./lorawan.ts";
import { hasNgsiMarks, isNgsiEnvelope, readNgsi } from "./ngsi/ngsi.ts";
import type { Format } from "./options.ts";
import type { Scope } from "./scope.ts";
import { readSenml } from "./senml.ts";
import { isBlank } from "./text.ts";

const READERS = {
  json: readJson,
  ngsi: readNgsi,
  senml: readSenml,
  ttn: readTtn,
  chirpstack: readChirpstack,
  cygnet: readForwarded,
};
const SENML_VALUES = ["v", "vs", "vb", "vd", "s"];

/** With `auto`, each document's shape decides. */
export type DocumentFormat = keyof typeof READERS | "auto";

export function isDocumentFormat(format: Format): format is DocumentFormat {
  return format === "auto" || format in READERS;
}

function isSenmlRecord(record: ValueObject): boolean {
  const hasValue = record.n !== undefined && SENML_VALUES.some((label) => record[label] !== undefined);
  return hasValue || record.bn !== undefined;
}

function formatByShape(document: Value, { input }: Scope): keyof typeof READERS {
  const first = Array.isArray(document) ? document[0] : document;
  if (!isValueObject(first)) return "json";
  if (isForwardedEvent(first)) return "cygnet";
  if (isTtn(first)) return "ttn";
  if (isChirpstack(first)) return "chirpstack";
  if (first === document && isNgsiEnvelope(first)) return "ngsi";
  if (typeof first.id === "string" && typeof first.type === "string") {
    const inputNamesEntity = input.templates.entityId || input.fields.entityId;
    if (!inputNamesEntity || hasNgsiMarks(first)) return "ngsi";
  }
  return first !== document && isSenmlRecord(first) ? "senml" : "json";
}

export function readDocument(document: Value, format: DocumentFormat, scope: Scope, spell: Spelling): void {
  READERS[format === "auto" ? formatByShape(document, scope) : format](document, scope, spell);
}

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

export function jsonLinesReader(format: DocumentFormat, scope: Scope): LineReader {
  return singleLineReader(format, true, (line) => {
    if (isBlank(line)) return;
    const document = readLooseJsonIfValid(line);
    if (document === undefined) throw invalidJson(line);
    readDocument(document, format, scope, spellingIn(line));
  });
}
