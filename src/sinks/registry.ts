// Every sink. A driver loads only when it is configured.
import * as v from "valibot";
import { ckanSinkOptions } from "./ckan/options.ts";
import { dynamodbSinkOptions } from "./dynamodb/options.ts";
import { fileSinkOptions } from "./file/options.ts";
import { hdfsSinkOptions } from "./hdfs/options.ts";
import { httpSinkOptions } from "./http/options.ts";
import { influxdbSinkOptions } from "./influxdb/options.ts";
import { kafkaSinkOptions } from "./kafka/options.ts";
import { libsqlSinkOptions } from "./libsql/options.ts";
import { mongodbSinkOptions } from "./mongodb/options.ts";
import { mqttSinkOptions } from "./mqtt/options.ts";
import { mysqlSinkOptions } from "./mysql/options.ts";
import { opensearchSinkOptions } from "./opensearch/options.ts";
import { orionSinkOptions } from "./orion/options.ts";
import { postgresSinkOptions } from "./postgres/options.ts";
import { s3SinkOptions } from "./s3/options.ts";
import type { Sink, SinkContext } from "./sink.ts";

export const sinkOptions = v.variant("type", [
  ckanSinkOptions,
  dynamodbSinkOptions,
  fileSinkOptions,
  hdfsSinkOptions,
  httpSinkOptions,
  influxdbSinkOptions,
  kafkaSinkOptions,
  libsqlSinkOptions,
  mongodbSinkOptions,
  mqttSinkOptions,
  mysqlSinkOptions,
  opensearchSinkOptions,
  orionSinkOptions,
  postgresSinkOptions,
  s3SinkOptions,
]);
export type SinkOptions = v.InferOutput<typeof sinkOptions>;

/** Does no I/O. */
export async function createSink(options: SinkOptions, context: SinkContext): Promise<Sink> {
  switch (options.type) {
    case "ckan":
      return (await import("./ckan/sink.ts")).createCkanSink(options, context);
    case "dynamodb":
      return (await import("./dynamodb/sink.ts")).createDynamodbSink(options, context);
    case "file":
      return (await import("./file/sink.ts")).createFileSink(options, context);
    case "hdfs":
      return (await import("./hdfs/sink.ts")).createHdfsSink(options, context);
    case "http":
      return (await import("./http/sink.ts")).createHttpSink(options, context);
    case "influxdb":
      return (await import("./influxdb/sink.ts")).createInfluxdbSink(options, context);
    case "kafka":
      return (await import("./kafka/sink.ts")).createKafkaSink(options, context);
    case "libsql":
      return (await import("./libsql/sink.ts")).createLibsqlSink(options, context);
    case "mongodb":
      return (await import("./mongodb/sink.ts")).createMongodbSink(options, context);
    case "mqtt":
      return (await import("./mqtt/sink.ts")).createMqttSink(options, context);
    case "mysql":
      return (await import("./mysql/sink.ts")).createMysqlSink(options, context);
    case "opensearch":
      return (await import("./opensearch/sink.ts")).createOpensearchSink(options, context);
    case "orion":
      return (await import("./orion/sink.ts")).createOrionSink(options, context);
    case "postgres":
      return (await import("./postgres/sink.ts")).createPostgresSink(options, context);
    case "s3":
      return (await import("./s3/sink.ts")).createS3Sink(options, context);
  }
}
