import { defineSink } from "../../contracts/descriptor.ts";
import { cartoSinkOptions } from "./options.ts";

export const carto = defineSink({
  schema: cartoSinkOptions,
  load: async () => (await import("./sink.ts")).createCartoSink,
});
