// Every kind of source. Only the options load with this file; a source's code and libraries load when it starts.
import * as v from "valibot";
import type { Message } from "../formats/message.ts";
import { httpSourceOptions } from "./http/options.ts";
import { kafkaSourceOptions } from "./kafka/options.ts";
import { mqttClientOptions } from "./mqtt-client/options.ts";
import { mqttListenerOptions } from "./mqtt-listener/options.ts";
import type { Source, SourceContext } from "./source.ts";
import { spoolOptions } from "./spool/options.ts";

export const sourceOptions = v.variant("type", [
  httpSourceOptions,
  mqttListenerOptions,
  mqttClientOptions,
  spoolOptions,
  kafkaSourceOptions,
]);
export type SourceOptions = v.InferOutput<typeof sourceOptions>;

const MESSAGE_KINDS: Record<SourceOptions["type"], Message["kind"]> = {
  http: "path",
  "mqtt-listener": "topic",
  "mqtt-client": "topic",
  spool: "file",
  kafka: "topic",
};

export function messageKind(options: SourceOptions): Message["kind"] {
  return MESSAGE_KINDS[options.type];
}

export async function startSource(options: SourceOptions, context: SourceContext): Promise<Source> {
  switch (options.type) {
    case "http":
      return (await import("./http/source.ts")).startHttpSource(options, context);
    case "mqtt-listener":
      return (await import("./mqtt-listener/source.ts")).startMqttListener(options, context);
    case "mqtt-client":
      return (await import("./mqtt-client/source.ts")).startMqttClient(options, context);
    case "spool":
      return (await import("./spool/source.ts")).startSpool(options, context);
    case "kafka":
      return (await import("./kafka/source.ts")).startKafkaSource(options, context);
  }
}

/** For a drain, once the source has stopped: takes in the rest of what no other replica could go on with. */
export async function finishSource(options: SourceOptions, context: SourceContext): Promise<void> {
  if (options.type === "spool" && options.split)
    await (await import("./spool/source.ts")).finishSpool(options, context);
}

/** For a drain, once all is delivered: lets another replica go on where the source stopped. */
export async function handOverSource(options: SourceOptions, context: SourceContext): Promise<void> {
  if (options.type === "kafka") await (await import("./kafka/ownership.ts")).handOver(options, context);
}
