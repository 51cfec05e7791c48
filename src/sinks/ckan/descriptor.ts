import { defineSink } from "../../contracts/descriptor.ts";
import { ckanSinkOptions } from "./options.ts";

export const ckan = defineSink({
  schema: ckanSinkOptions,
  load: async () => (await import("./sink.ts")).createCkanSink,
});
