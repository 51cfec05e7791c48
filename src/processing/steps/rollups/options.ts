import * as v from "valibot";
import { described, duration, text } from "../../../base/options.ts";
import { sinkNames, someOf, someTime } from "../../../rules/options.ts";
import { pattern, when } from "../../selection.ts";

const USUAL_FUNCTIONS = ["min", "max", "avg", "sum", "count", "last"] as const;
const FUNCTIONS = [...USUAL_FUNCTIONS, "first", "delta"] as const;

/** An entity has about this many windows open at most. */
const MOST_WINDOWS_OF_GRACE = 100;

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
      v.optional(someOf(v.picklist(FUNCTIONS), "function"), [...USUAL_FUNCTIONS]),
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
