import { defineSink } from "../../contracts/descriptor.ts";
import { orionSinkOptions } from "./options.ts";

export const orion = defineSink({
  schema: orionSinkOptions,
  load: async () => (await import("./sink.ts")).createOrionSink,
  lastWriteWins: () => true,
});
