import * as v from "valibot";
import { described, text, wholeNumber } from "../../base/options.ts";
import { deliveryEntries } from "../../contracts/delivery-options.ts";
import { baseUrl, httpClientEntries } from "../../protocols/http/options.ts";
import { DATA_MODELS, LAYOUTS } from "../options.ts";

export const clickhouseSinkOptions = v.strictObject({
  type: v.literal("clickhouse"),
  url: described("The server's HTTP interface.", baseUrl("https://clickhouse.example.org:8443")),
  user: described("The account. Unset, the URL's, or else `default`.", v.optional(text)),
  password: described("Its password.", v.optional(v.string())),
  database: described("Holds the tables of the service `default`.", v.optional(text, "default")),
  layout: described("The shape of the tables.", v.optional(v.picklist(LAYOUTS), "columns")),
  dataModel: described("Which events share a table.", v.optional(v.picklist(DATA_MODELS), "by-entity-type")),
  maxNewTables: described(
    "The most tables that one run of the sink creates. Events that need another are parked.",
    v.optional(wholeNumber(0), 1000),
  ),
  maxColumns: described(
    "No column is added to a table that has this many. Further attributes go to `extra`.",
    v.optional(wholeNumber(0, 1600), 500),
  ),
  gzip: described("Compresses each request.", v.optional(v.boolean(), true)),
  ...httpClientEntries,
  ...deliveryEntries,
});
export type ClickhouseSinkOptions = v.InferOutput<typeof clickhouseSinkOptions>;
