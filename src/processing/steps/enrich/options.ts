import * as v from "valibot";
import { described, text } from "../../../base/options.ts";
import { DECIMAL_MARKS } from "../../../formats/options.ts";
import { someOf, someTime } from "../../../rules/options.ts";
import { when } from "../../selection.ts";

export const enrichOptions = v.pipe(
  v.strictObject({
    when,
    file: described("A CSV or JSON file to join with.", v.optional(text)),
    query: described("A named query whose first row is joined.", v.optional(text)),
    on: described(
      "For each column of the file or parameter of the query, the event's field. By default a file's column " +
        "`entityId`, or the fields that are named like the parameters.",
      v.optional(v.record(text, text)),
    ),
    add: described(
      "The columns that become attributes. By default all that `on` does not name.",
      v.optional(someOf(text, "column")),
    ),
    decimalMark: described(
      "The CSV file's decimal mark. By default a point, or a comma if a cell has one and commas do not part the cells.",
      v.optional(v.picklist(DECIMAL_MARKS)),
    ),
    prefix: described("Goes before the name of each new attribute.", v.optional(v.string(), "")),
    refresh: described(
      "How often the file is checked for changes, or how old an answer may be before it is asked for again.",
      v.optional(someTime, "1m"),
    ),
  }),
  v.check(({ file, query }) => (file === undefined) !== (query === undefined), 'either "file" or "query"'),
);
export type EnrichOptions = v.InferOutput<typeof enrichOptions>;
