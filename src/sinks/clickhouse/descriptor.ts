import { defineSink } from "../../contracts/descriptor.ts";
import { clickhouseSinkOptions } from "./options.ts";

export const clickhouse = defineSink({
  schema: clickhouseSinkOptions,
  load: async () => (await import("./sink.ts")).createClickhouseSink,
});
