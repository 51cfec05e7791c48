import * as v from "valibot";
import { described } from "../../../base/options.ts";
import { cygnusNamingEntries } from "../../cygnus/options.ts";

export const CYGNUS_MONGO_MODELS = ["by-service-path", "by-entity", "by-attribute"] as const;
export type CygnusMongoModel = (typeof CYGNUS_MONGO_MODELS)[number];

export const RESOLUTIONS = ["month", "day", "hour", "minute", "second"] as const;
export type Resolution = (typeof RESOLUTIONS)[number];

const collectionPrefix = v.pipe(
  v.string(),
  v.check((prefix) => !prefix.startsWith("system."), 'a prefix other than "system.", which is MongoDB\'s own'),
);

export const cygnusMongoOptions = v.strictObject({
  ...cygnusNamingEntries,
  databasePrefix: described("Cygnus's `db_prefix`.", v.optional(v.string(), "sth_")),
  collectionPrefix: described("Cygnus's `collection_prefix`.", v.optional(collectionPrefix, "sth_")),
  metadata: described(
    "Cygnus's `attr_metadata_store`: writes `attrMd` or the `_md` members.",
    v.optional(v.boolean(), false),
  ),
  resolutions: described(
    "The aggregates that `cygnus-sth` keeps.",
    v.optional(v.pipe(v.array(v.picklist(RESOLUTIONS)), v.nonEmpty("at least one resolution")), RESOLUTIONS),
  ),
  ignoreWhiteSpaces: described("Leaves blank text out of the aggregates.", v.optional(v.boolean(), true)),
});
export type CygnusMongoOptions = v.InferOutput<typeof cygnusMongoOptions>;
