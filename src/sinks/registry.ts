// Every sink. A driver loads only when it is configured.
import * as v from "valibot";
import { fileSinkOptions } from "./file/options.ts";
import { httpSinkOptions } from "./http/options.ts";
import { kafkaSinkOptions } from "./kafka/options.ts";
import { libsqlSinkOptions } from "./libsql/options.ts";
import { mongodbSinkOptions } from "./mongodb/options.ts";
import { mysqlSinkOptions } from "./mysql/options.ts";
import { postgresSinkOptions } from "./postgres/options.ts";
import type { Sink, SinkContext } from "./sink.ts";

export const sinkOptions = v.variant("type", [
  fileSinkOptions,
  httpSinkOptions,
  kafkaSinkOptions,
  libsqlSinkOptions,
  mongodbSinkOptions,
  mysqlSinkOptions,
  postgresSinkOptions,
]);
export type SinkOptions = v.InferOutput<typeof sinkOptions>;

/** Does no I/O. */
export async function createSink(options: SinkOptions, context: SinkContext): Promise<Sink> {
  switch (options.type) {
    case "file":
      return (await import("./file/sink.ts")).createFileSink(options, context);
    case "http":
      return (await import("./http/sink.ts")).createHttpSink(options, context);
    case "kafka":
      return (await import("./kafka/sink.ts")).createKafkaSink(options, context);
    case "libsql":
      return (await import("./libsql/sink.ts")).createLibsqlSink(options, context);
    case "mongodb":
      return (await import("./mongodb/sink.ts")).createMongodbSink(options, context);
    case "mysql":
      return (await import("./mysql/sink.ts")).createMysqlSink(options, context);
    case "postgres":
      return (await import("./postgres/sink.ts")).createPostgresSink(options, context);
  }
}
