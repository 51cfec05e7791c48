import * as v from "valibot";
import { described } from "../../../base/options.ts";
import { cygnusNamingEntries } from "../../cygnus/options.ts";

export const CYGNUS_KAFKA_MODELS = ["by-service", "by-service-path", "by-entity", "by-attribute"] as const;

export const cygnusKafkaOptions = v.strictObject({
  dataModel: described(
    "Cygnus's `data_model`, without the `dm-`.",
    v.optional(v.picklist(CYGNUS_KAFKA_MODELS), "by-entity"),
  ),
  lowercase: cygnusNamingEntries.lowercase,
});
export type CygnusKafkaOptions = v.InferOutput<typeof cygnusKafkaOptions>;
