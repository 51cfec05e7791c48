import { defineSource } from "../../contracts/descriptor.ts";
import { mqttListenerOptions } from "./options.ts";

export const mqttListener = defineSource({
  schema: mqttListenerOptions,
  messageKind: "topic",
  load: async () => (await import("./source.ts")).startMqttListener,
  claims: (listener) => ({ listener }),
  isBroker: true,
  carriesCommands: (_, { site }) => (site === undefined ? "yes" : "no"),
});
