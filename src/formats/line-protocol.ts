// InfluxDB's line protocol: `measurement,tag=text field=1i,field="text" timestamp`.

import type { Attribute, Value } from "../event/event.ts";
import { Refusal } from "../event/message.ts";
import { finiteOrNull, integerOf, isJsonNumber, scalarValue } from "../event/values.ts";
import { type DecodeContext, fieldValue, type Lookup } from "./context.ts";
import type { Format } from "./format.ts";
import { checkAttributeCount, quoted } from "./limits.ts";
import { type LineReader, singleLineReader } from "./lines.ts";
import { withUniqueNames } from "./values.ts";

const INTEGER = /^(?:-?\d+i|\d+u)$/;
const FLOAT = /^-?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?$/;
const TRUE = /^(?:t|T|true|True|TRUE)$/;
const FALSE = /^(?:f|F|false|False|FALSE)$/;

class Cursor {
  private at = 0;

  constructor(private readonly line: string) {}

  /** Reads up to one of `stops`. A backslash counts only before one of `escapable`. */
  until(stops: string, escapable = stops): string {
    const { line } = this;
    let text = "";
    let start = this.at;
    for (; this.at < line.length && !stops.includes(line.charAt(this.at)); this.at++) {
      if (line[this.at] !== "\\" || !escapable.includes(line[this.at + 1] ?? "\n")) continue;
      text += line.slice(start, this.at);
      start = ++this.at;
    }
    return text + line.slice(start, this.at);
  }

  skip(character: string): boolean {
    const isNext = this.line[this.at] === character;
    if (isNext) this.at++;
    return isNext;
  }

  rest(): string {
    return this.line.slice(this.at);
  }
}

function readKey(cursor: Cursor, subject: string): string {
  const key = cursor.until(",= ");
  if (key !== "" && cursor.skip("=")) return key;
  throw new Refusal(`invalid line protocol: expected a ${subject} as name=value, and found ${quoted(key)}`);
}

function readFieldValue(cursor: Cursor, name: string): Value {
  if (cursor.skip('"')) {
    const text = cursor.until('"', '"\\');
    if (cursor.skip('"')) return text;
    throw new Refusal(`invalid line protocol: the string in the field ${quoted(name)} is not closed`);
  }
  const text = cursor.until(", ", "");
  if (isJsonNumber(text)) return scalarValue(text);
  if (INTEGER.test(text)) return integerOf(text.slice(0, -1));
  if (FLOAT.test(text)) return finiteOrNull(Number(text));
  if (TRUE.test(text) || FALSE.test(text)) return TRUE.test(text);
  throw new Refusal(`the field ${quoted(name)} is ${quoted(text)}, which is no number, boolean or quoted string`);
}

function parsePoint(line: string): { measurement: string; items: Attribute[]; timestamp: string } {
  const cursor = new Cursor(line);
  const measurement = cursor.until(", ");
  if (measurement === "") throw new Refusal("invalid line protocol: the measurement is missing");
  const items: Attribute[] = [];
  while (cursor.skip(",")) {
    const name = readKey(cursor, "tag");
    const value = cursor.until(", ", ",= ");
    if (value === "") throw new Refusal(`invalid line protocol: the tag ${quoted(name)} has no value`);
    checkAttributeCount(items.push({ name, value }));
  }
  while (cursor.skip(" "));
  do {
    const name = readKey(cursor, "field");
    checkAttributeCount(items.push({ name, value: readFieldValue(cursor, name) }));
  } while (cursor.skip(","));
  const rest = cursor.rest();
  if (/^(?: +-?\d+)?$/.test(rest)) return { measurement, items, timestamp: rest.trim() };
  throw new Refusal(`invalid line protocol: expected a timestamp after the fields, and found ${quoted(rest.trim())}`);
}

function holdsPoint(line: string): boolean {
  return /^\s*[^\s#]/.test(line);
}

function isLineProtocol(line: string): boolean {
  try {
    parsePoint(line.trim());
    return true;
  } catch {
    return false;
  }
}

function lineProtocolReader(context: DecodeContext): LineReader {
  const { fields, usedPaths } = context.input;
  return singleLineReader("line-protocol", false, (line) => {
    if (!holdsPoint(line)) return;
    const { measurement, items, timestamp } = parsePoint(line.trim());
    const attrs = items.filter(({ name }) => !usedPaths.includes(name));
    if (attrs.length === 0) return;
    const lookUp: Lookup = (path) => items.find(({ name }) => name === path)?.value;
    const entityId = context.entityId(lookUp);
    const stated = (fields.time && fieldValue(fields.time, lookUp)) ?? (timestamp || undefined);
    const time = context.time(stated, fields.time?.text ?? "timestamp", entityId);
    context.add(entityId, context.entityType(lookUp, measurement), time, withUniqueNames(attrs));
  });
}

export const lineProtocol: Format = {
  name: "line-protocol",
  fitsText: (lines) => isLineProtocol(lines.find(holdsPoint) ?? ""),
  openLines: (_lines, context) => lineProtocolReader(context),
};
