import { defineSink } from "../../contracts/descriptor.ts";
import { s3SinkOptions } from "./options.ts";

export const s3 = defineSink({
  schema: s3SinkOptions,
  load: async () => (await import("./sink.ts")).createS3Sink,
});
