// Every sink. A driver loads only when it is configured.
import * as v from "valibot";
import type { Sink, SinkContext } from "../contracts/sink.ts";
import { ckanSinkOptions } from "../sinks/ckan/options.ts";
import { dynamodbSinkOptions } from "../sinks/dynamodb/options.ts";
import { fileSinkOptions } from "../sinks/file/options.ts";
import { hdfsSinkOptions } from "../sinks/hdfs/options.ts";
import { httpSinkOptions } from "../sinks/http/options.ts";
import { influxdbSinkOptions } from "../sinks/influxdb/options.ts";
import { kafkaSinkOptions } from "../sinks/kafka/options.ts";
import { libsqlSinkOptions } from "../sinks/libsql/options.ts";
import { mongodbSinkOptions } from "../sinks/mongodb/options.ts";
import { mqttSinkOptions } from "../sinks/mqtt/options.ts";
import { mysqlSinkOptions } from "../sinks/mysql/options.ts";
import { opensearchSinkOptions } from "../sinks/opensearch/options.ts";
import { orionSinkOptions } from "../sinks/orion/options.ts";
import { postgresSinkOptions } from "../sinks/postgres/options.ts";
import { s3SinkOptions } from "../sinks/s3/options.ts";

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
      return (await import("../sinks/ckan/sink.ts")).createCkanSink(options, context);
    case "dynamodb":
      return (await import("../sinks/dynamodb/sink.ts")).createDynamodbSink(options, context);
    case "file":
      return (await import("../sinks/file/sink.ts")).createFileSink(options, context);
    case "hdfs":
      return (await import("../sinks/hdfs/sink.ts")).createHdfsSink(options, context);
    case "http":
      return (await import("../sinks/http/sink.ts")).createHttpSink(options, context);
    case "influxdb":
      return (await import("../sinks/influxdb/sink.ts")).createInfluxdbSink(options, context);
    case "kafka":
      return (await import("../sinks/kafka/sink.ts")).createKafkaSink(options, context);
    case "libsql":
      return (await import("../sinks/libsql/sink.ts")).createLibsqlSink(options, context);
    case "mongodb":
      return (await import("../sinks/mongodb/sink.ts")).createMongodbSink(options, context);
    case "mqtt":
      return (await import("../sinks/mqtt/sink.ts")).createMqttSink(options, context);
    case "mysql":
      return (await import("../sinks/mysql/sink.ts")).createMysqlSink(options, context);
    case "opensearch":
      return (await import("../sinks/opensearch/sink.ts")).createOpensearchSink(options, context);
    case "orion":
      return (await import("../sinks/orion/sink.ts")).createOrionSink(options, context);
    case "postgres":
      return (await import("../sinks/postgres/sink.ts")).createPostgresSink(options, context);
    case "s3":
      return (await import("../sinks/s3/sink.ts")).createS3Sink(options, context);
  }
}
