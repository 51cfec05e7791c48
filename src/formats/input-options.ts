// What a user may set on an input. The formats read these, so their names come from outside: see options.ts.
import * as v from "valibot";
import { isEncoding } from "../base/encoding.ts";
import { described, text } from "../base/options.ts";
import { matchProblem } from "./match.ts";
import { parseTemplate } from "./template.ts";
import { compileTimeFormat } from "./time/written.ts";
import { isTimeZone } from "./time/zone.ts";

export const DATE_ORDERS = ["dmy", "mdy"] as const;
export const DECIMAL_MARKS = [".", ","] as const;

/** The options that are templates. A capture of the same name is each one's default. */
export const TEMPLATES = ["service", "servicePath", "entityId", "entityType", "attribute"] as const;

function checkedText(isGood: (input: string) => boolean, wanted: string) {
  return v.pipe(text, v.check(isGood, wanted));
}

const template = checkedText((input) => !!parseTemplate(input), 'text in which each "{" has a name and a "}"');

const fields = v.strictObject({
  entityId: described('The field with the entity id, or several as in "{model}-{id}".', v.optional(template)),
  entityType: described("The field with the entity type, or several.", v.optional(template)),
  time: described('The field with the time, or several as in "{day} {hour}".', v.optional(template)),
  records: described("An array whose elements are each laid over the rest of the message.", v.optional(text)),
  readings: described("The object, or array of objects, with the readings. The rest is not stored.", v.optional(text)),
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
    '"spreadsheet", "epoch", or a format with a whole date such as "%Y%m%d %H%M", made of %Y %y %m %b %d %j %H %I %M %S %f %p %z and %%',
  );
  const encoding = checkedText(isEncoding, 'an encoding such as "utf-8", "windows-1250" or "shift_jis"');
  const delimiter = checkedText((input) => /^[^"\r\n]$/.test(input), "one character other than a quote or a line end");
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
    flatten: described("Turns nested objects into attributes named `a_b_c`.", v.optional(v.boolean(), false)),
    timeZone: described("The zone of times that have no offset.", v.optional(timeZone, "UTC")),
    dateOrder: described("Whether 03/04/2026 has the day or the month first.", v.optional(v.picklist(DATE_ORDERS))),
    timeFormat: described(
      "How times are written: as for strptime, or `spreadsheet` or `epoch`.",
      v.optional(timeFormat),
    ),
    encoding: described("The encoding of text that has no byte order mark.", v.optional(encoding)),
    columns: described('The names for CSV that has no header. "" skips a column.', v.optional(columns)),
    delimiter: described("The CSV delimiter. Unset, it is found from the header.", v.optional(delimiter)),
    decimalMark: described("The decimal mark in CSV. Unset, the cells decide.", v.optional(v.picklist(DECIMAL_MARKS))),
  };
}

export type InputOptions = v.InferOutput<v.StrictObjectSchema<ReturnType<typeof inputEntries>, undefined>>;
