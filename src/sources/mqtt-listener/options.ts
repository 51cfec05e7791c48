import * as v from "valibot";
import { listenerEntries } from "../../config/listener.ts";
import { byteSize, described, wholeNumber } from "../../config/options.ts";
import { messageLimit, topicInputs } from "../options.ts";

export const mqttListenerOptions = v.strictObject({
  type: v.literal("mqtt-listener"),
  ...listenerEntries(1883),
  maxPacketBytes: described("A client that sends a larger packet is disconnected.", v.optional(messageLimit, "1MiB")),
  maxClients: described(
    "The most connections at once, and the most persistent sessions kept.",
    v.optional(wholeNumber(1), 10_000),
  ),
  maxRetainedBytes: described("Memory for retained messages. Past it the oldest go.", v.optional(byteSize, "16MiB")),
  maxQueuedBytes: described(
    "Memory for the messages that wait for subscribers. Past it the furthest behind loses its own.",
    v.optional(byteSize, "32MiB"),
  ),
  inputs: topicInputs,
});
export type MqttListenerOptions = v.InferOutput<typeof mqttListenerOptions>;
