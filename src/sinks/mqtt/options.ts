import * as v from "valibot";
import { described, messageLimit, secondOrLonger, text, urlWith, wholeNumber } from "../../base/options.ts";
import { deliveryEntries } from "../../contracts/delivery-options.ts";
import { parseTemplate } from "../../formats/template.ts";
import { brokerEntries, keepaliveDuration } from "../../protocols/mqtt/options.ts";
import { bodyOption } from "../event-template.ts";

export const TOPIC_FIELDS = ["gateway", "service", "servicePath", "entityType", "entityId"] as const;

function isTopicTemplate(input: string): boolean {
  const names = parseTemplate(input)?.names;
  return !!names?.every((name) => TOPIC_FIELDS.some((field) => field === name)) && !/[+#\p{Cc}]/u.test(input);
}

const wantedTopic = `a topic without "+" or "#", which may use ${TOPIC_FIELDS.map((name) => `{${name}}`).join(", ")}`;

const will = v.strictObject({
  topic: described(
    "Where the broker publishes it.",
    v.pipe(text, v.regex(/^[^+#\p{Cc}]+$/u, 'a topic without "+" or "#"')),
  ),
  payload: described("What the broker publishes.", v.optional(v.string(), "offline")),
  online: described("What the sink itself publishes there each time it connects.", v.optional(v.string())),
  retain: described("Has the broker keep both.", v.optional(v.boolean(), false)),
});

const sas = v.strictObject({
  sharedAccessKey: described(
    "The device's key.",
    v.pipe(text, v.regex(/^[\w+/-]+=*$/, "the key in base64, as Azure shows it")),
  ),
  keyName: described("The policy's name, for a key that is a policy's.", v.optional(text)),
  resource: described("What the token is for. Unset, `HOST/devices/CLIENT_ID`.", v.optional(text)),
  validFor: described(
    "A token's life. The sink reconnects with a new one before it ends.",
    v.optional(secondOrLonger, "1h"),
  ),
});

const entries = v.strictObject({
  type: v.literal("mqtt"),
  url: described("The broker.", urlWith(["mqtt", "mqtts", "ws", "wss"], "mqtts://broker.example.org:8883")),
  ...brokerEntries,
  clientId: described("Unset, one is made at each start.", v.optional(text)),
  topic: described(
    "A template of `{gateway}`, `{service}`, `{servicePath}`, `{entityType}` and `{entityId}`.",
    v.optional(v.pipe(text, v.check(isTopicTemplate, wantedTopic)), "cygnet/{entityType}/{entityId}"),
  ),
  body: bodyOption,
  keepalive: described("How long a quiet connection waits before it pings.", v.optional(keepaliveDuration, "30s")),
  will: described("A message for the broker to publish when the gateway vanishes.", v.optional(will)),
  sas: described("Logs in to Azure IoT Hub with tokens made from a key.", v.optional(sas)),
  maxMessagesPerSecond: described(
    "The broker's limit. Unset, the sink slows down once the broker leaves messages unanswered.",
    v.optional(v.pipe(v.number("a number above 0"), v.gtValue(0, "a number above 0"))),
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

export const mqttSinkOptions = v.pipe(
  entries,
  v.forward(
    v.check(
      ({ sas, clientId, password }) => !sas || (!!clientId && !password),
      'no "password" beside "sas", and the device\'s id as "clientId"',
    ),
    ["sas"],
  ),
  v.forward(
    v.check(({ alpn, url }) => !alpn || !/^wss?:/i.test(url), 'no "alpn" with a WebSocket'),
    ["alpn"],
  ),
);
export type MqttSinkOptions = v.InferOutput<typeof mqttSinkOptions>;
