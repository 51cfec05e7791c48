import { defineSink } from "../../contracts/descriptor.ts";
import { hdfsSinkOptions } from "./options.ts";

export const hdfs = defineSink({
  schema: hdfsSinkOptions,
  load: async () => (await import("./sink.ts")).createHdfsSink,
});
