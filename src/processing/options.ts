// What the configuration's `rollups` and `enrich` may say.
import * as v from "valibot";
import { errorText } from "../base/errors.ts";
import { described, duration, text } from "../base/options.ts";
import { DECIMAL_MARKS } from "../formats/options.ts";
import { sinkNames, someTime } from "../rules/options.ts";
import { compilePattern } from "../rules/pattern.ts";

export const FUNCTIONS = ["min", "max", "avg", "sum", "count", "last"] as const;

/** An entity has about this many windows open at most. */
const MOST_WINDOWS_OF_GRACE = 100;

const pattern = v.pipe(
  v.string(),
  v.rawCheck<string>(({ dataset, addIssue }) => {
    try {
      if (dataset.typed) compilePattern(dataset.value);
    } catch (error) {
      addIssue({ message: errorText(error).replace(/^expected /, "") });
    }
  }),
);

const when = described(
  "Patterns for the names that the rules gave, each of which must match its whole field. Unset, every event matches.",
  v.optional(
    v.strictObject({
      service: described("The service.", v.optional(pattern)),
      servicePath: described("The service path.", v.optional(pattern)),
      entityId: described("The entity's id.", v.optional(pattern)),
      entityType: described("The entity's type.", v.optional(pattern)),
    }),
    {},
  ),
);
export type Selection = v.InferOutput<typeof when>;

const someOf = <S extends v.GenericSchema>(item: S, noun: string) =>
  v.pipe(v.array(item), v.nonEmpty(`at least one ${noun}`));

export const rollupOptions = v.pipe(
  v.strictObject({
    when,
    window: described("The length of a window. Windows are counted from 1970 in UTC.", someTime),
    grace: described(
      "How far past a window's end an entity's time must be before the window closes.",
      v.optional(duration, "10s"),
    ),
    closeAfter: described(
      "The silence after which an entity's windows close. By default `window` plus `grace`.",
      v.optional(someTime),
    ),
    late: described(
      "An event whose window has closed is left out of the rollup, or becomes a partial result of its own.",
      v.optional(v.picklist(["skip", "separate"]), "skip"),
    ),
    attributes: described("Patterns for the attributes' names. Unset, all.", v.optional(someOf(pattern, "pattern"))),
    functions: described(
      "What is worked out for each attribute.",
      v.optional(someOf(v.picklist(FUNCTIONS), "function"), [...FUNCTIONS]),
    ),
    entityType: described(
      "The results' type, where `{entityType}` is the entity's own. By default that, `_` and the rollup's name.",
      v.optional(v.pipe(text, v.regex(/^(?:[^{}]|\{entityType\})*$/, "text with no other braces than {entityType}"))),
    ),
    to: described("The sinks that get the results.", sinkNames),
  }),
  v.forward(
    v.check(
      ({ window, grace }) => grace <= window * MOST_WINDOWS_OF_GRACE,
      `a "grace" of at most ${MOST_WINDOWS_OF_GRACE} windows`,
    ),
    ["grace"],
  ),
);
export type RollupOptions = v.InferOutput<typeof rollupOptions>;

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
