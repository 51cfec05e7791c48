import { defineSink } from "../../contracts/descriptor.ts";
import { postgresSinkOptions } from "./options.ts";

export const postgres = defineSink({
  schema: postgresSinkOptions,
  load: async () => (await import("./sink.ts")).createPostgresSink,
  queries: {},
});
