import { defineSink } from "../../contracts/descriptor.ts";
import { mysqlSinkOptions } from "./options.ts";

export const mysql = defineSink({
  schema: mysqlSinkOptions,
  load: async () => (await import("./sink.ts")).createMysqlSink,
  queries: {},
});
