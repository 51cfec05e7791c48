import * as v from "valibot";
import { described, messageLimit, text, urlWith, wholeNumber } from "../../base/options.ts";
import { deliveryEntries } from "../../contracts/delivery-options.ts";
import { parseTemplate } from "../../formats/template.ts";
import { brokerEntries } from "../../protocols/mqtt/options.ts";

export const TOPIC_FIELDS = ["gateway", "service", "servicePath", "entityType", "entityId"] as const;

function isTopicTemplate(input: string): boolean {
  const names = parseTemplate(input)?.names;
  return !!names?.every((name) => TOPIC_FIELDS.some((field) => field === name)) && !/[+#\p{Cc}]/u.test(input);
}

const wantedTopic = `a topic without "+" or "#", which may use ${TOPIC_FIELDS.map((name) => `{${name}}`).join(", ")}`;

export const mqttSinkOptions = v.strictObject({
  type: v.literal("mqtt"),
  url: described("The broker.", urlWith(["mqtt", "mqtts"], "mqtts://broker.example.org:8883")),
  ...brokerEntries,
  clientId: described("Unset, one is made at each start.", v.optional(text)),
  topic: described(
    "A template of `{gateway}`, `{service}`, `{servicePath}`, `{entityType}` and `{entityId}`.",
    v.optional(v.pipe(text, v.check(isTopicTemplate, wantedTopic)), "cygnet/{entityType}/{entityId}"),
  ),
  retain: described("Has the broker keep each topic's last message.", v.optional(v.boolean(), false)),
  eventsPerMessage: described("Above 1, each message is an array of up to this many.", v.optional(wholeNumber(1), 1)),
  via: described(
    "Lets a receiving cygnet drop repeats. Turn it off if the broker may reorder a topic's messages.",
    v.optional(v.boolean(), true),
  ),
  maxInFlight: described("The most messages that wait for their PUBACK.", v.optional(wholeNumber(1, 65_535), 100)),
  maxPacketBytes: described(
    "The broker's limit. An event that needs a larger packet becomes a dead letter.",
    v.optional(messageLimit, "1MiB"),
  ),
  maxTopicBytes: described(
    "The broker's limit. An event with a longer topic becomes a dead letter.",
    v.optional(wholeNumber(1, 65_535), 65_535),
  ),
  ...deliveryEntries,
});
export type MqttSinkOptions = v.InferOutput<typeof mqttSinkOptions>;
