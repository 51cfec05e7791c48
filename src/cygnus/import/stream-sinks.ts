// Cygnus's Kafka and Elasticsearch sinks.

import { isTimeZone } from "../../formats/time/zone.ts";
import { isBrokerAddress } from "../../protocols/kafka/options.ts";
import { CYGNUS_KAFKA_MODELS } from "../../sinks/kafka/cygnus/options.ts";
import { dataModelOf, type Translator } from "./translator.ts";
import { POOL_KEYS, POOL_NOTE, urlsOf } from "./web-sinks.ts";

export const translateKafka: Translator = (sink) => {
  const brokers = (sink.text("broker_list") ?? "localhost:9092").split(/\s*,\s*/);
  if (!brokers.every((address) => address.includes("${") || isBrokerAddress(address))) {
    sink.refuseValue("broker_list", "host:port, or several with commas");
  }
  sink.noteIfSet(["zookeeper_endpoint"], "not carried over: cygnet creates topics through the brokers");
  // Cygnus checks the value, and then always uses the new encoding here.
  sink.flag("enable_encoding");
  return {
    type: "kafka",
    brokers,
    newTopics: {
      max: 10_000,
      partitions: sink.integer("partitions", 1, 1, 10_000),
      replicationFactor: sink.integer("replication_factor", 1, 1, 100),
    },
    cygnus: { dataModel: dataModelOf(sink, CYGNUS_KAFKA_MODELS), lowercase: sink.flag("enable_lowercase") },
  };
};

export const translateElasticsearch: Translator = (sink) => {
  const [url, ...others] = urlsOf(sink, "elasticsearch", 9200, "ssl");
  if (others.length > 0) sink.refuseValue("elasticsearch_host", "one host name");
  const timezone = sink.text("timezone") ?? "UTC";
  if (!isTimeZone(timezone)) sink.refuseValue("timezone", 'a time zone such as "Europe/Madrid"');
  if (!/^utf-?8$/i.test(sink.text("charset") ?? "UTF-8")) sink.note("charset", "changed: cygnet always sends UTF-8");
  sink.noteIfSet(
    ["mapping_type"],
    "not carried over: cygnet needs Elasticsearch 7 or later, which has no mapping types",
  );
  sink.noteIfSet(["cache_flash_interval_sec"], 'not carried over: events wait on disk, for as long as "batch" says');
  sink.noteIfSet(
    ["data_model", "enable_encoding", "enable_lowercase"],
    "not carried over: it had no effect on this sink in Cygnus",
  );
  sink.noteIfSet(POOL_KEYS, POOL_NOTE);
  return {
    type: "opensearch",
    url,
    cygnus: {
      layout: sink.choice("attr_persistence", ["row", "column"], "row"),
      indexPrefix: sink.text("index_prefix") ?? "cygnus",
      timezone,
      castValue: sink.flag("cast_value"),
      ignoreWhiteSpaces: sink.flag("ignore_white_spaces", true),
    },
  };
};
