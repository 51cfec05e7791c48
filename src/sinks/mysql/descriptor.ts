import { defineSink } from "../../contracts/descriptor.ts";
import { helperOptions } from "../sql/options.ts";
import { mysqlSinkOptions } from "./options.ts";

export const mysql = defineSink({
  schema: mysqlSinkOptions,
  load: async () => (await import("./sink.ts")).createMysqlSink,
  helperOptions,
  queries: {},
});
