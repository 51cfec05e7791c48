// Every kind of source. Only the options load with this file; a source's code and libraries load when it starts.
import * as v from "valibot";
import type { Message } from "../formats/message.ts";
import { httpSourceOptions } from "./http/options.ts";
import { mqttClientOptions } from "./mqtt-client/options.ts";
import { mqttListenerOptions } from "./mqtt-listener/options.ts";
import type { Source, SourceContext } from "./source.ts";
import { spoolOptions } from "./spool/options.ts";

export const sourceOptions = v.variant("type", [
  httpSourceOptions,
  mqttListenerOptions,
  mqttClientOptions,
  spoolOptions,
]);
export type SourceOptions = v.InferOutput<typeof sourceOptions>;

const MESSAGE_KINDS: Record<SourceOptions["type"], Message["kind"]> = {
  http: "path",
  "mqtt-listener": "topic",
  "mqtt-client": "topic",
  spool: "file",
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
  }
}
