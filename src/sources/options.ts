// What the options of the network sources share.
import * as v from "valibot";
import { described } from "../base/options.ts";
import { inputOptions } from "../formats/options.ts";

export function inputsOr(defaults: v.InferInput<typeof inputOptions>[]) {
  return described(
    "How to read each topic or path. The first input that matches wins.",
    v.optional(v.pipe(v.array(inputOptions), v.nonEmpty("at least one input")), defaults),
  );
}

export const topicInputs = inputsOr([{ match: "#", entityId: "{topic}" }]);

export const perOrigin = described(
  "Keeps the entities of the gateways that forward to this source apart, in dedupe, rollups, deadbands and alarms.",
  v.optional(v.boolean(), false),
);
