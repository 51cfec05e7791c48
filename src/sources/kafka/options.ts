import * as v from "valibot";
import { described, text, wholeNumber } from "../../base/options.ts";
import { kafkaConnectionEntries } from "../../protocols/kafka/options.ts";
import { inputsOr, perOrigin } from "../options.ts";

const topic = v.pipe(
  v.string(),
  v.regex(/^[\w.*-]{1,249}$/, 'a topic such as "readings", or a pattern such as "cygnet.*"'),
);

export const kafkaSourceOptions = v.strictObject({
  type: v.literal("kafka"),
  ...kafkaConnectionEntries,
  topics: described(
    "The topics to read. `*` stands for any text.",
    v.pipe(v.array(topic), v.nonEmpty("at least one topic")),
  ),
  group: described("The consumer group that offsets are reported under. Only these replicas may use it.", text),
  startAt: described(
    "Where a new group starts in the partitions that exist. Later ones are read from their start.",
    v.optional(v.picklist(["earliest", "latest"]), "earliest"),
  ),
  lookBack: described(
    "How many records before a handed-over offset are read again, to recognise their repeats.",
    v.optional(wholeNumber(0), 100_000),
  ),
  perOrigin,
  inputs: inputsOr([{ match: "#", format: "cygnet" }]),
});
export type KafkaSourceOptions = v.InferOutput<typeof kafkaSourceOptions>;
