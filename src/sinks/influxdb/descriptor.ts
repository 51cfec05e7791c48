import { defineSink } from "../../contracts/descriptor.ts";
import { influxdbSinkOptions } from "./options.ts";

export const influxdb = defineSink({
  schema: influxdbSinkOptions,
  load: async () => (await import("./sink.ts")).createInfluxdbSink,
});
