import { defineSink } from "../../contracts/descriptor.ts";
import { helperOptions } from "../sql/options.ts";
import { postgresSinkOptions } from "./options.ts";

export const postgres = defineSink({
  schema: postgresSinkOptions,
  load: async () => (await import("./sink.ts")).createPostgresSink,
  helperOptions,
  queries: {},
});
