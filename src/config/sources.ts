// Every kind of source. Only the options load with this file; a source's code and libraries load when it starts.
import * as v from "valibot";
import type { Source, SourceContext } from "../contracts/source.ts";
import type { Message } from "../event/message.ts";
import { httpSourceOptions } from "../sources/http/options.ts";
import { kafkaSourceOptions } from "../sources/kafka/options.ts";
import { mqttClientOptions } from "../sources/mqtt-client/options.ts";
import { mqttListenerOptions } from "../sources/mqtt-listener/options.ts";
import { spoolOptions } from "../sources/spool/options.ts";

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
      return (await import("../sources/http/source.ts")).startHttpSource(options, context);
    case "mqtt-listener":
      return (await import("../sources/mqtt-listener/source.ts")).startMqttListener(options, context);
    case "mqtt-client":
      return (await import("../sources/mqtt-client/source.ts")).startMqttClient(options, context);
    case "spool":
      return (await import("../sources/spool/source.ts")).startSpool(options, context);
    case "kafka":
      return (await import("../sources/kafka/source.ts")).startKafkaSource(options, context);
  }
}

/** For a drain, once the source has stopped: takes in the rest of what no other replica could go on with. */
export async function finishSource(options: SourceOptions, context: SourceContext): Promise<void> {
  if (options.type === "spool" && options.split)
    await (await import("../sources/spool/source.ts")).finishSpool(options, context);
}

/** For a drain, once all is delivered: lets another replica go on where the source stopped. */
export async function handOverSource(options: SourceOptions, context: SourceContext): Promise<void> {
  if (options.type === "kafka") await (await import("../sources/kafka/ownership.ts")).handOver(options, context);
}
