// The filters that `tap` and `browse` share.
import * as v from "valibot";
import { described, text } from "../base/options.ts";
import type { Event } from "../event/event.ts";
import { compilePattern } from "../rules/pattern.ts";
import { IDENTITY_FIELDS } from "../rules/rule-set.ts";

const wildcard = (subject: string) => described(`${subject} \`*\` stands for any text.`, v.optional(text));

export const eventFilterEntries = {
  entityId: wildcard("The entity's id."),
  entityType: wildcard("The entity's type."),
  service: wildcard("The service."),
  servicePath: wildcard("The service path."),
  attribute: wildcard("The name of one of its attributes."),
};

export type EventFilter = v.InferOutput<v.ObjectSchema<typeof eventFilterEntries, undefined>>;

function matcher(wanted: string): (given: string) => boolean {
  if (!wanted.includes("*")) return (given) => given === wanted;
  const pattern = compilePattern(wanted.replace(/[\\^$.+?()[\]{}|]/g, "\\$&").replace(/\*+/g, ".*"));
  return (given) => pattern.match(given) !== undefined;
}

export function compileEventFilter(filter: EventFilter): (event: Event) => boolean {
  const tests = IDENTITY_FIELDS.flatMap((field) => (filter[field] ? [{ field, fits: matcher(filter[field]) }] : []));
  const fitsName = filter.attribute === undefined ? undefined : matcher(filter.attribute);
  return (event) =>
    tests.every(({ field, fits }) => fits(event[field])) &&
    (fitsName === undefined || event.attrs.some(({ name }) => fitsName(name)));
}
