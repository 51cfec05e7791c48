// What a user may set on an input. The formats read these, so their names come from outside: see options.ts.

import * as v from "valibot";
import { isEncoding } from "../base/encoding.ts";
import { described, text, wholeNumber } from "../base/options.ts";
import { LOOKAHEAD_LINES } from "./limits.ts";
import { matchProblem } from "./match.ts";
import { parseTemplate } from "./template.ts";
import { compileTimeFormat } from "./time/written.ts";
import { isTimeZone } from "./time/zone.ts";

export const DATE_ORDERS = ["dmy", "mdy", "ymd"] as const;
export const DECIMAL_MARKS = [".", ","] as const;

/** The options that are templates. A capture of the same name is each one's default. */
export const TEMPLATES = ["service", "servicePath", "entityId", "entityType", "attribute"] as const;

export const TIME_OPTIONS = ["timeZone", "dateOrder", "timeFormat", "notBefore"] as const;
export const TEXT_OPTIONS = ["encoding", "decimalMark"] as const;
export const NAMING_FIELDS = ["fields.entityId", "fields.entityType"] as const;
/** What every format uses that has records with named parts. */
export const RECORD_OPTIONS = [...TIME_OPTIONS, ...TEXT_OPTIONS, ...NAMING_FIELDS, "fields.time"] as const;
export const SHAPE_OPTIONS = ["flatten", "fields.records", "fields.readings", "fields.pairs"] as const;
export const TABLE_OPTIONS = ["columns", "delimiter", "headerLine", "sheet"] as const;
/** The options that only some formats use. */
export const FORMAT_OPTIONS = [
  ...RECORD_OPTIONS,
  ...SHAPE_OPTIONS,
  ...TABLE_OPTIONS,
  "attribute",
  "keepText",
  "keepEmptyType",
] as const;
export type FormatOption = (typeof FORMAT_OPTIONS)[number];

function isDay(input: string): boolean {
  return /^\d{4}-\d\d-\d\d$/.test(input) && !!new Date(input).toJSON()?.startsWith(input);
}

function checkedText(isGood: (input: string) => boolean, wanted: string) {
  return v.pipe(text, v.check(isGood, wanted));
}

const template = checkedText((input) => !!parseTemplate(input), 'text in which each "{" has a name and a "}"');

const pairs = v.strictObject({
  name: described("The member of each pair that holds its name.", text),
  value: described("The member that holds its value.", text),
});

const fields = v.strictObject({
  entityId: described(
    'The field with the entity id, or several as in "{model}-{id}", with captures, `{key}` and `{index}`.',
    v.optional(template),
  ),
  entityType: described("The field with the entity type, or several.", v.optional(template)),
  time: described(
    'The field with the time, or several as in "{day} {hour}". With false, none is the time.',
    v.optional(v.union([template, v.literal(false)], "the name of a field, or false")),
  ),
  records: described(
    'The records, each of which is laid over the rest of the message: an array, or a path such as "meters[].channels[]" or "devices.*".',
    v.optional(text),
  ),
  readings: described("The object, or array of objects, with the readings. The rest is not stored.", v.optional(text)),
  pairs: described("Reads the readings as a list of names and values, which is one event.", v.optional(pairs)),
});

export function inputEntries(isFileName: boolean, formats: string[]) {
  const match = v.pipe(
    text,
    v.check(
      (input) => !matchProblem(input, isFileName),
      (issue) => matchProblem(issue.input, isFileName) ?? "",
    ),
  );
  const timeZone = checkedText(isTimeZone, 'a time zone such as "Europe/Madrid", "UTC" or "+05:30"');
  const timeFormat = checkedText(
    (input) => !!compileTimeFormat(input),
    '"spreadsheet", "epoch", or a format with a whole date such as "%Y%m%d %H%M", made of %Y %y %m %b %d %j %H %I %M %S %f %p %z %q %L and %%',
  );
  const encoding = checkedText(isEncoding, 'an encoding such as "utf-8", "windows-1250" or "shift_jis"');
  const delimiter = checkedText(
    (input) => /^(?:[^"\r\n]|spaces)$/.test(input),
    'one character other than a quote or a line end, or "spaces"',
  );
  const columns = v.pipe(v.array(v.string()), v.nonEmpty("at least one column name"));
  return {
    match: described("The topics, paths or file names to read: levels with `+`, `#`, `*` and `{name}`.", match),
    ignore: described("Stores nothing of what matches, and makes no dead letter.", v.optional(v.boolean(), false)),
    format: described("How to read the body. `auto` goes by its shape.", v.optional(v.picklist(formats), "auto")),
    codec: described(
      "A JavaScript file from the device's vendor, which turns its frames into values.",
      v.optional(text),
    ),
    service: described("A template for the service, unless a header gives it.", v.optional(template)),
    servicePath: described("A template for the service path, unless a header gives it.", v.optional(template)),
    entityId: described("A template of captures, `{topic}`, `{clientId}` and `{user}`.", v.optional(template)),
    entityType: described("A template for the entity type.", v.optional(template)),
    attribute: described("A template for the name of a bare value.", v.optional(template)),
    fields: described("Where the message holds its id, type, time and readings.", v.optional(fields, {})),
    flatten: described(
      'Turns nested objects into attributes named `a_b_c`. With "all", arrays too: `a_0`.',
      v.optional(v.union([v.boolean(), v.literal("all")], 'true, false or "all"'), false),
    ),
    keepText: described("Bare text under these names is never taken for a number.", v.optional(v.array(text))),
    keepEmptyType: described(
      'Leaves an NGSI entity whose type is "" without one, as Cygnus does. Otherwise it is a `Thing`.',
      v.optional(v.boolean()),
    ),
    timeZone: described("The zone of times that have no offset.", v.optional(timeZone, "UTC")),
    dateOrder: described(
      "Whether 03/04/26 has the day, the month or the year first.",
      v.optional(v.picklist(DATE_ORDERS)),
    ),
    timeFormat: described(
      "How times are written: as for strptime, or `spreadsheet` or `epoch`.",
      v.optional(timeFormat),
    ),
    notBefore: described(
      "A device's time before this day is a clock that is not set, and the time of arrival applies.",
      v.optional(checkedText(isDay, 'a day such as "2020-01-01"')),
    ),
    encoding: described(
      "The encoding of text that has no byte order mark. It overrides a header's charset.",
      v.optional(encoding),
    ),
    columns: described('The names for CSV that has no header. "" skips a column.', v.optional(columns)),
    delimiter: described(
      'The CSV delimiter, or "spaces" for columns lined up with blanks. Unset, it is found from the header.',
      v.optional(delimiter),
    ),
    headerLine: described("The line of the CSV header, counted from 1.", v.optional(wholeNumber(1, LOOKAHEAD_LINES))),
    sheet: described("The sheet to read, in a workbook that has several.", v.optional(text)),
    decimalMark: described(
      "The decimal mark of numbers written as text. Unset, a table's cells decide.",
      v.optional(v.picklist(DECIMAL_MARKS)),
    ),
  };
}

export type InputOptions = v.InferOutput<v.StrictObjectSchema<ReturnType<typeof inputEntries>, undefined>>;
