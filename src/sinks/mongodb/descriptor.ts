import { defineSink } from "../../contracts/descriptor.ts";
import { mongodbSinkOptions } from "./options.ts";

export const mongodb = defineSink({
  schema: mongodbSinkOptions,
  load: async () => (await import("./sink.ts")).createMongodbSink,
  queries: {},
});
