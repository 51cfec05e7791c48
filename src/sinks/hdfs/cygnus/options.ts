import * as v from "valibot";
import { described } from "../../../base/options.ts";
import { cygnusMetadataEntry, cygnusNamingEntries } from "../../cygnus/options.ts";

export const PERIODS = ["none", "hourly", "daily", "monthly", "yearly"] as const;

export const cygnusHdfsOptions = v.strictObject({
  ...cygnusNamingEntries,
  ...cygnusMetadataEntry,
  format: described("The first half of Cygnus's `file_format`.", v.optional(v.picklist(["json", "csv"]), "json")),
  separator: described(
    "Cygnus's `csv_separator`.",
    v.optional(v.pipe(v.string(), v.regex(/^[^"\r\n]+$/, "a separator without a quote or a line end")), ","),
  ),
  period: described("Cygnus's `periodicity_of_file_separation`.", v.optional(v.picklist(PERIODS), "none")),
});
export type CygnusHdfsOptions = v.InferOutput<typeof cygnusHdfsOptions>;
