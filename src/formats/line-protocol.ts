// InfluxDB's line protocol: `measurement,tag=text field=1i,field="text" timestamp`.

import type { Attribute, Value } from "../event/event.ts";
import { Refusal } from "../event/message.ts";
import type { Instant } from "../event/time.ts";
import { finiteOrNull, integerOf, isJsonNumber, scalarValue } from "../event/values.ts";
import { type DecodeContext, fieldValue, type Lookup } from "./context.ts";
import type { Format } from "./format.ts";
import { RECORD_OPTIONS } from "./input-options.ts";
import { checkAttributeCount, quoted } from "./limits.ts";
import { type LineReader, quotedSpan, recordAt } from "./lines.ts";
import { DONE } from "./steps.ts";
import { unescaper } from "./text.ts";
import { instantOfNs, UNSET } from "./time/epoch.ts";
import { withUniqueNames } from "./values.ts";

const INTEGER = /^(?:-?\d+i|\d+u)$/;
const FLOAT = /^-?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?$/;
const TRUE = /^(?:t|T|true|True|TRUE)$/;
const FALSE = /^(?:f|F|false|False|FALSE)$/;
/** The values of InfluxDB's query parameter `precision`, in nanoseconds. */
const PRECISIONS = new Map(
  Object.entries({
    n: 1,
    ns: 1,
    u: 1e3,
    us: 1e3,
    µ: 1e3,
    µs: 1e3,
    ms: 1e6,
    s: 1e9,
    m: 60e9,
    h: 3600e9,
    nanosecond: 1,
    microsecond: 1e3,
    millisecond: 1e6,
    second: 1e9,
  }),
);

const [BACKSLASH, QUOTE] = [0x5c, 0x22];

/** Where a part of a line ends, and before which characters a backslash counts in it. Both are by character code. */
function syntaxOf(stops: string, escapable = stops) {
  const table = (characters: string) =>
    Array.from({ length: 128 }, (_, code) => characters.includes(String.fromCharCode(code)));
  return {
    stops: table(stops),
    escapable: table(escapable),
    unescaped: unescaper("\\", escapable),
  };
}
type Syntax = ReturnType<typeof syntaxOf>;

const MEASUREMENT = syntaxOf(", ");
const KEY = syntaxOf(",= ");
const TAG_VALUE = syntaxOf(", ", ",= ");
const STRING = syntaxOf('"', '"\\');
const LITERAL = syntaxOf(", ", "");

class Cursor {
  private at = 0;

  constructor(
    private readonly line: string,
    private readonly onlyChecks: boolean,
  ) {}

  until({ stops, escapable, unescaped }: Syntax): string {
    const { line, at: start } = this;
    let hasEscapes = false;
    for (; this.at < line.length; this.at++) {
      const code = line.charCodeAt(this.at);
      if (stops[code]) break;
      if (code !== BACKSLASH || !escapable[line.charCodeAt(this.at + 1)]) continue;
      hasEscapes = true;
      this.at++;
    }
    const text = line.slice(start, this.at);
    return hasEscapes && !this.onlyChecks ? unescaped(text) : text;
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
  const key = cursor.until(KEY);
  if (key !== "" && cursor.skip("=")) return key;
  throw new Refusal(`invalid line protocol: expected a ${subject} as name=value, and found ${quoted(key)}`);
}

function readFieldValue(cursor: Cursor, name: string): Value {
  if (cursor.skip('"')) {
    const text = cursor.until(STRING);
    if (cursor.skip('"')) return text;
    throw new Refusal(`invalid line protocol: the string in the field ${quoted(name)} is not closed`);
  }
  const text = cursor.until(LITERAL);
  if (isJsonNumber(text)) return scalarValue(text);
  if (INTEGER.test(text)) return integerOf(text.slice(0, -1));
  if (FLOAT.test(text)) return finiteOrNull(Number(text));
  if (TRUE.test(text) || FALSE.test(text)) return TRUE.test(text);
  throw new Refusal(`the field ${quoted(name)} is ${quoted(text)}, which is no number, boolean or quoted string`);
}

function parsePoint(
  line: string,
  onlyChecks = false,
): { measurement: string; items: Attribute[]; tagCount: number; timestamp: string } {
  const cursor = new Cursor(line, onlyChecks);
  const measurement = cursor.until(MEASUREMENT);
  if (measurement === "") throw new Refusal("invalid line protocol: the measurement is missing");
  const items: Attribute[] = [];
  while (cursor.skip(",")) {
    const name = readKey(cursor, "tag");
    const value = cursor.until(TAG_VALUE);
    if (value === "") throw new Refusal(`invalid line protocol: the tag ${quoted(name)} has no value`);
    checkAttributeCount(items.push({ name, value }));
  }
  const tagCount = items.length;
  while (cursor.skip(" "));
  do {
    const name = readKey(cursor, "field");
    checkAttributeCount(items.push({ name, value: readFieldValue(cursor, name) }));
  } while (cursor.skip(","));
  const rest = cursor.rest();
  if (/^(?: +-?\d+)?$/.test(rest)) return { measurement, items, tagCount, timestamp: rest.trim() };
  throw new Refusal(`invalid line protocol: expected a timestamp after the fields, and found ${quoted(rest.trim())}`);
}

function holdsPoint(line: string): boolean {
  return /^\s*[^\s#]/.test(line);
}

function isLineProtocol(line: string): boolean {
  try {
    parsePoint(line.trim(), true);
    return true;
  } catch {
    return false;
  }
}

function hasOddQuotes(line: string): boolean {
  let isOdd = false;
  for (let at = line.includes('"') ? 0 : line.length; at < line.length; at++) {
    const code = line.charCodeAt(at);
    if (code === BACKSLASH) at++;
    else if (code === QUOTE) isOdd = !isOdd;
  }
  return isOdd;
}

/** A string field may hold line breaks. */
function pointSpan(lines: readonly string[], index: number): number {
  const line = lines[index] ?? "";
  if (!hasOddQuotes(line) || !holdsPoint(line) || isLineProtocol(line)) return 1;
  return quotedSpan(lines, index, hasOddQuotes, isLineProtocol);
}

/** Without a `precision`, the size of a timestamp tells its unit. */
function timestampReader(context: DecodeContext): (timestamp: string, entityId: string) => Instant | undefined {
  const precision = context.query?.get("precision");
  const bySize = (timestamp: string, entityId: string) =>
    context.time(timestamp || undefined, "timestamp", entityId, "defined");
  if (!precision || precision === "auto") return bySize;
  const unitNs = PRECISIONS.get(precision);
  if (!unitNs) throw new Refusal(`the precision ${quoted(precision)} is unknown: it is ns, us, ms, s, m or h`);
  return (timestamp, entityId) => {
    if (timestamp === "") return context.queryTime(entityId);
    const instant = timestamp.length > 20 ? undefined : instantOfNs(BigInt(timestamp) * BigInt(unitNs));
    // A time of today that its unit turns into 1970 is no unset clock.
    if (!instant || (instant === UNSET && context.times.readIfValid(timestamp, entityId, "guessed"))) {
      throw new Refusal(`the timestamp ${quoted(timestamp)} does not fit the "precision" ${quoted(precision)}`);
    }
    return context.times.ifSet(instant);
  };
}

/** The values of a point's tags in the order of their names, escaped so that a colon in one does not make it two. */
function seriesName(tags: Attribute[]): string {
  const sorted = tags.sort((a, b) => (a.name < b.name ? -1 : Number(a.name > b.name)));
  return sorted.map(({ value }) => String(value).replace(/[%:]/g, encodeURIComponent)).join(":");
}

function lineProtocolReader(context: DecodeContext): LineReader {
  const { fields, usedPaths } = context.input;
  const timeOf = timestampReader(context);
  return {
    format: lineProtocol.name,
    headLength: 0,
    isSelfClosing: false,
    span: pointSpan,
    read(line) {
      if (!holdsPoint(line)) return DONE;
      const { measurement, items, tagCount, timestamp } = parsePoint(line.trim());
      const attrs = items.filter(({ name }) => !usedPaths.includes(name));
      if (attrs.length === 0) return DONE;
      const lookUp: Lookup = (path) =>
        items.find(({ name }) => name === path)?.value ??
        (path === "tags" ? seriesName(items.slice(0, tagCount)) || measurement : undefined);
      const entityId = context.entityId(lookUp);
      const stated = fields.time && fieldValue(fields.time, lookUp);
      const time =
        stated === undefined ? timeOf(timestamp, entityId) : context.time(stated, fields.time?.text ?? "", entityId);
      context.add(entityId, context.entityType(lookUp, measurement), time, withUniqueNames(attrs));
      return DONE;
    },
  };
}

export const lineProtocol: Format = {
  name: "line-protocol",
  uses: RECORD_OPTIONS,
  fitsText(lines) {
    const first = lines.findIndex(holdsPoint);
    return first >= 0 && isLineProtocol(recordAt(lines, first, pointSpan(lines, first)));
  },
  openLines: (_lines, context) => lineProtocolReader(context),
};
