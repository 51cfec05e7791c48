import * as v from "valibot";
import { described } from "../../../base/options.ts";
import { isTimeZone } from "../../../formats/time/zone.ts";

export const cygnusElasticsearchOptions = v.strictObject({
  layout: described("Cygnus's `attr_persistence`.", v.optional(v.picklist(["row", "column"]), "row")),
  indexPrefix: described("Cygnus's `index_prefix`.", v.optional(v.string(), "cygnus")),
  timezone: described(
    "Decides where an index's day begins.",
    v.optional(v.pipe(v.string(), v.check(isTimeZone, 'a time zone such as "Europe/Madrid"')), "UTC"),
  ),
  castValue: described(
    "Cygnus's `cast_value`: converts values by their attribute's type.",
    v.optional(v.boolean(), false),
  ),
  ignoreWhiteSpaces: described("Leaves out attributes whose value is blank.", v.optional(v.boolean(), true)),
});
export type CygnusElasticsearchOptions = v.InferOutput<typeof cygnusElasticsearchOptions>;
