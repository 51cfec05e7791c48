import * as v from "valibot";
import { described, messageLimit } from "../../base/options.ts";
import { webListenerEntries } from "../../protocols/listening/options.ts";
import { inputsOr } from "../options.ts";

export const httpSourceOptions = v.strictObject({
  type: v.literal("http"),
  ...webListenerEntries(5050),
  maxBodyBytes: described("A larger request gets 413.", v.optional(messageLimit, "8MiB")),
  inputs: inputsOr([
    { match: "/notify", format: "ngsi" },
    { match: "/v2/op/update", format: "ngsi" },
    { match: "/ingest" },
    { match: "/ingest/{entityType}/{entityId}" },
  ]),
});
export type HttpSourceOptions = v.InferOutput<typeof httpSourceOptions>;
