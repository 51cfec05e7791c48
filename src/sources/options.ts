// What the options of the network sources share.
import * as v from "valibot";
import { byteSize, described } from "../base/options.ts";
import { inputOptions } from "../formats/options.ts";
import { isFilter } from "../protocols/mqtt/topics.ts";

/** The upper end is that of an MQTT packet. */
export const messageLimit = v.pipe(
  byteSize,
  v.check((bytes) => bytes >= 100 && bytes <= 2 ** 28, "a size from 100B to 256MiB"),
);

export function inputsOr(defaults: v.InferInput<typeof inputOptions>[]) {
  return described(
    "How to read each topic or path. The first input that matches wins.",
    v.optional(v.pipe(v.array(inputOptions), v.nonEmpty("at least one input")), defaults),
  );
}

export const topicFilter = v.pipe(v.string(), v.check(isFilter, 'a topic filter such as "tele/+/SENSOR" or "site/#"'));

export const topicInputs = inputsOr([{ match: "#", entityId: "{topic}" }]);
