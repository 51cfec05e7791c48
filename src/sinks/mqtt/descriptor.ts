import { defineSink } from "../../contracts/descriptor.ts";
import { mqttSinkOptions } from "./options.ts";

export const mqtt = defineSink({
  schema: mqttSinkOptions,
  load: async () => (await import("./sink.ts")).createMqttSink,
  lastWriteWins: ({ retain }) => retain,
});
