import * as v from "valibot";
import { byteSize, described, messageLimit, text, wholeNumber } from "../../base/options.ts";
import { listenerEntries } from "../../protocols/listening/options.ts";
import { topicFilter } from "../../protocols/mqtt/options.ts";
import { perOrigin, topicInputs } from "../options.ts";

const permission = v.strictObject({
  publish: described("The filters that its messages and its will must match.", v.optional(v.array(topicFilter), [])),
  subscribe: described("The filters that its subscriptions must lie within.", v.optional(v.array(topicFilter), [])),
});

const origin = v.pipe(
  v.string(),
  v.check(
    (value) => value !== "null" && URL.parse(value)?.origin === value,
    'an origin such as "https://panel.example.org"',
  ),
);

export const mqttListenerOptions = v.strictObject({
  type: v.literal("mqtt-listener"),
  ...listenerEntries(1883),
  permissions: described(
    "Topics by user name, with `*` for all others. `{user}` in a filter is the name. Unset, everything is allowed.",
    v.optional(v.record(text, permission)),
  ),
  websocket: described("Also takes MQTT over WebSocket, on the same port.", v.optional(v.boolean(), false)),
  allowedOrigins: described("The web pages that may open a WebSocket.", v.optional(v.array(origin), [])),
  maxPacketBytes: described("A client that sends a larger packet is disconnected.", v.optional(messageLimit, "1MiB")),
  maxClients: described(
    "The most connections at once, and the most persistent sessions kept.",
    v.optional(wholeNumber(1), 10_000),
  ),
  maxInFlight: described(
    "The most QoS 1 and 2 messages that one subscriber is sent before it acknowledges them.",
    v.optional(wholeNumber(1, 30_000), 1000),
  ),
  receiveMaximum: described(
    "The most QoS 1 and 2 messages that an MQTT 5 client may have in flight.",
    v.optional(wholeNumber(1, 65_535), 20_000),
  ),
  maxSubscriptionBytes: described(
    "Memory for subscriptions. Past it new ones are refused.",
    v.optional(byteSize, "64MiB"),
  ),
  maxRetainedBytes: described("Memory for retained messages. Past it the oldest go.", v.optional(byteSize, "16MiB")),
  maxQueuedBytes: described(
    "Memory for the messages that wait for subscribers. Past it the furthest behind loses its oldest.",
    v.optional(byteSize, "32MiB"),
  ),
  perOrigin,
  inputs: topicInputs,
});
export type MqttListenerOptions = v.InferOutput<typeof mqttListenerOptions>;
