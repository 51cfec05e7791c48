import { defineSink } from "../../contracts/descriptor.ts";
import { kafkaSinkOptions } from "./options.ts";

export const kafka = defineSink({
  schema: kafkaSinkOptions,
  load: async () => (await import("./sink.ts")).createKafkaSink,
});
