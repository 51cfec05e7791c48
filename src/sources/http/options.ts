import { isDeepStrictEqual } from "node:util";
import * as v from "valibot";
import { described, messageLimit } from "../../base/options.ts";
import { webListenerEntries } from "../../protocols/listening/options.ts";
import { inputsOr, perOrigin } from "../options.ts";

/** Those of InfluxDB 1, 2 and 3. */
export const WRITE_PATHS = ["/write", "/api/v2/write", "/api/v3/write_lp"];

const USUAL_INPUTS = [
  { match: "/notify", format: "ngsi" },
  { match: "/v2/op/update", format: "ngsi" },
  { match: "/ingest" },
  { match: "/ingest/{entityType}/{entityId}" },
  ...WRITE_PATHS.map((match) => ({ match, format: "line-protocol", fields: { entityId: "{tags}" } }) as const),
] as const;

export const httpSourceOptions = v.strictObject({
  type: v.literal("http"),
  ...webListenerEntries(5050),
  maxBodyBytes: described("A larger request gets 413.", v.optional(messageLimit, "8MiB")),
  influxdb: described(
    "Answers as InfluxDB does on its paths, such as 204 on `/write`. Unset, it does unless you give `inputs`.",
    v.optional(v.boolean()),
  ),
  perOrigin,
  inputs: inputsOr([...USUAL_INPUTS]),
});
export type HttpSourceOptions = v.InferOutput<typeof httpSourceOptions>;

const usualInputs = v.parse(httpSourceOptions.entries.inputs, undefined);

export const speaksInfluxdb = ({ influxdb, inputs }: HttpSourceOptions) =>
  influxdb ?? isDeepStrictEqual(inputs, usualInputs);
