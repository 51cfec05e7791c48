import { defineSink } from "../../contracts/descriptor.ts";
import { httpSinkOptions } from "./options.ts";

export const http = defineSink({
  schema: httpSinkOptions,
  load: async () => (await import("./sink.ts")).createHttpSink,
  lastWriteWins: ({ method }) => method !== "POST",
});
