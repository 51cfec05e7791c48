// The `when` of the steps that are set in the configuration.
import * as v from "valibot";
import { BoundedCache } from "../base/cache.ts";
import { errorText } from "../base/errors.ts";
import { described } from "../base/options.ts";
import type { Identity } from "../event/event.ts";
import { originOf } from "../rules/fields.ts";
import { compilePattern } from "../rules/pattern.ts";
import { IDENTITY_FIELDS } from "../rules/rule-set.ts";

export const pattern = v.pipe(
  v.string(),
  v.rawCheck<string>(({ dataset, addIssue }) => {
    try {
      if (dataset.typed) compilePattern(dataset.value);
    } catch (error) {
      addIssue({ message: errorText(error).replace(/^expected /, "") });
    }
  }),
);

export const when = described(
  "Patterns for the names that the rules gave, each of which must match its whole field. Unset, every event matches.",
  v.optional(
    v.strictObject({
      service: described("The service.", v.optional(pattern)),
      servicePath: described("The service path.", v.optional(pattern)),
      entityId: described("The entity's id.", v.optional(pattern)),
      entityType: described("The entity's type.", v.optional(pattern)),
      origin: described("The site that it came from, or else the gateway that first accepted it.", v.optional(pattern)),
    }),
    {},
  ),
);
export type Selection = v.InferOutput<typeof when>;

const CACHE_BYTES = 2_000_000;

/** Whether any of the patterns matches. It remembers its answers, since matching costs far more than an event does. */
export function matcherOf(sources: readonly string[]): (text: string) => boolean {
  const patterns = sources.map((source) => compilePattern(source));
  const answers = new BoundedCache<boolean>(CACHE_BYTES, 50);
  const isMatch = (text: string) => patterns.some((pattern) => pattern.test(text));
  return (text) => answers.get(text) ?? answers.add(text, isMatch(text));
}

export type Selected = Identity & Parameters<typeof originOf>[0];

export function compileSelection(when: Selection, gatewayId = ""): (reading: Selected) => boolean {
  const tests = IDENTITY_FIELDS.flatMap((field) => {
    const source = when[field];
    return source === undefined ? [] : [{ field, matches: matcherOf([source]) }];
  });
  const isFrom = when.origin === undefined ? undefined : matcherOf([when.origin]);
  return (reading) =>
    tests.every(({ field, matches }) => matches(reading[field])) && (!isFrom || isFrom(originOf(reading) ?? gatewayId));
}
