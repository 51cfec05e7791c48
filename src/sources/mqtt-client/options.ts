import * as v from "valibot";
import { described, duration, lifetime, messageLimit, text } from "../../base/options.ts";
import { captureNames } from "../../formats/match.ts";
import { inputOptions } from "../../formats/options.ts";
import { parseTemplate } from "../../formats/template.ts";
import { brokerEntries, keepaliveDuration, topicFilter } from "../../protocols/mqtt/options.ts";
import { isTopicName } from "../../protocols/mqtt/topics.ts";
import { perOrigin } from "../options.ts";

function isBrokerUrl(value: string): boolean {
  const url = URL.parse(value);
  return (url?.protocol === "mqtt:" || url?.protocol === "mqtts:") && url.hostname !== "" && url.pathname.length <= 1;
}

const command = v.strictObject({
  topic: described("The command's topic: a template of the captures and `{topic}`.", text),
  expiresIn: described("Counted from its arrival here.", v.optional(lifetime, "5m")),
});

function isCommandTopic(topic: string, match: string): boolean {
  const known = [...captureNames(match), "topic"];
  return isTopicName(topic) && (parseTemplate(topic)?.names.every((name) => known.includes(name)) ?? false);
}

const inputObject = v.strictObject({
  ...inputOptions.entries,
  command: described("Makes each message a command, and not an event.", v.optional(command)),
});

const input = v.pipe(
  inputObject,
  // The checks of any other input.
  inputOptions.pipe[1] as v.RawCheckAction<v.InferOutput<typeof inputObject>>,
  v.forward(
    v.check(
      ({ command, match }) => !command || isCommandTopic(command.topic, match),
      'a topic without "+" or "#", which uses only {topic} and the captures of "match"',
    ),
    ["command", "topic"],
  ),
);

const entries = v.strictObject({
  type: v.literal("mqtt-client"),
  url: described(
    "The broker. `mqtts://` connects with TLS.",
    v.pipe(v.string(), v.check(isBrokerUrl, 'a URL such as "mqtt://broker.example.org:1883"')),
  ),
  ...brokerEntries,
  clientId: described("Names the session. Unset, one is made at the first start and kept.", v.optional(text)),
  qos: described("The QoS to subscribe with. Some brokers take only 0 or 1.", v.optional(v.picklist([0, 1, 2]), 2)),
  topics: described(
    "The filters to subscribe to. Unset, they follow from the inputs.",
    v.optional(v.pipe(v.array(topicFilter), v.nonEmpty("at least one topic filter"))),
  ),
  shareGroup: described(
    "Shares the subscriptions with the other members of this group.",
    v.optional(v.pipe(v.string(), v.regex(/^[^/+#\0]+$/, 'a name without "/", "+" or "#"'))),
  ),
  retained: described(
    "Also stores the retained messages that the broker replays at each connection.",
    v.optional(v.boolean(), false),
  ),
  keepalive: described(
    "A link that is silent for one and a half times this long is given up.",
    v.optional(keepaliveDuration, "30s"),
  ),
  sessionExpiry: described(
    "How long an MQTT 5 broker keeps the session while cygnet is away. Unset, for ever.",
    v.optional(duration),
  ),
  maxPacketBytes: described(
    "A larger message becomes a dead letter, without its body.",
    v.optional(messageLimit, "1MiB"),
  ),
  perOrigin,
  commandTopics: described(
    "The commands to publish at this broker. Unset, all of them, but see the page on commands if an input has `command`.",
    v.optional(v.array(topicFilter)),
  ),
  inputs: described(
    "How to read each topic. The first input that matches wins.",
    v.optional(v.pipe(v.array(input), v.nonEmpty("at least one input")), [{ match: "#", entityId: "{topic}" }]),
  ),
});

const SHARED = /^\$share\/([^/+#]+)\/(?=.)/;

/** Many know a shared subscription by its filter, `$share/GROUP/…`, but the topics that come have no such prefix. */
function shareGroups({ inputs, topics = [], shareGroup }: v.InferOutput<typeof entries>): Set<string> {
  const prefixed = [...inputs.map(({ match }) => match), ...topics].map((pattern) => SHARED.exec(pattern)?.[1]);
  return new Set([shareGroup, ...prefixed].filter((group) => group !== undefined));
}

export const mqttClientOptions = v.pipe(
  entries,
  v.forward(
    v.check((options) => shareGroups(options).size <= 1, "one share group for the whole source"),
    ["inputs"],
  ),
  v.transform((options) => ({
    ...options,
    shareGroup: [...shareGroups(options)][0],
    topics: options.topics?.map((topic) => topic.replace(SHARED, "")),
    inputs: options.inputs.map((input) => ({ ...input, match: input.match.replace(SHARED, "") })),
  })),
);
export type MqttClientOptions = v.InferOutput<typeof mqttClientOptions>;
