import { defineSink } from "../../contracts/descriptor.ts";
import { opensearchSinkOptions } from "./options.ts";

export const opensearch = defineSink({
  schema: opensearchSinkOptions,
  load: async () => (await import("./sink.ts")).createOpensearchSink,
});
