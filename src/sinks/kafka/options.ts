import * as v from "valibot";
import { described, wholeNumber } from "../../base/options.ts";
import { deliveryEntries } from "../../contracts/delivery-options.ts";
import { kafkaConnectionEntries } from "../../protocols/kafka/options.ts";
import { bodyOption } from "../event-template.ts";
import { nameTemplate } from "../name-template.ts";
import { cygnusKafkaOptions } from "./cygnus/options.ts";

export const LONGEST_TOPIC = 249;
export const DEFAULT_TOPIC = "cygnet.{service}.{entityType}";

const newTopics = v.strictObject({
  max: described(
    "The most topics that one run of the sink creates. Events that need another are parked.",
    v.optional(wholeNumber(0), 1000),
  ),
  partitions: described("By default the broker's `num.partitions`.", v.optional(wholeNumber(1, 10_000))),
  replicationFactor: described(
    "By default the broker's `default.replication.factor`.",
    v.optional(wholeNumber(1, 100)),
  ),
});

const topic = nameTemplate(
  /^(?!\.\.?$|__)[\w.-]+$/,
  "a topic of letters, digits, dots, hyphens and underscores",
  LONGEST_TOPIC,
);

const entries = v.strictObject({
  type: v.literal("kafka"),
  ...kafkaConnectionEntries,
  topic: described(
    `The topic, with fields of the event in braces. By default \`${DEFAULT_TOPIC}\`.`,
    v.optional(topic),
  ),
  body: bodyOption,
  compression: described(
    "How each batch of records is compressed.",
    v.optional(v.picklist(["none", "gzip", "snappy", "lz4", "zstd"]), "gzip"),
  ),
  newTopics: described("How missing topics are created.", v.optional(newTopics, {})),
  cygnus: described("Writes Cygnus's topics and records in place of ours.", v.optional(cygnusKafkaOptions)),
  ...deliveryEntries,
});

export const kafkaSinkOptions = v.pipe(
  entries,
  v.forward(
    v.check(({ topic, cygnus }) => !topic || !cygnus, 'no "topic" beside "cygnus", which names the topics'),
    ["topic"],
  ),
  v.forward(
    v.check(({ body, cygnus }) => body === undefined || !cygnus, 'no "body" beside "cygnus", which shapes the records'),
    ["body"],
  ),
);
export type KafkaSinkOptions = v.InferOutput<typeof entries>;
