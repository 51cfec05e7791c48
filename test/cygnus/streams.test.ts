// The names and settings of Cygnus's Kafka and Elasticsearch sinks. Their records are tested with the sinks.
import assert from "node:assert/strict";
import { test } from "node:test";
import { createLog } from "../../src/base/log.ts";
import { createSink } from "../../src/config/sinks.ts";
import { mistakeOf } from "../config/support.ts";
import { SLOW } from "../sinks/rig.ts";
import { agentConf, casesOf, imported, WITH_MAPPINGS } from "./support.ts";

const CLASSES = { kafka: "NGSIKafkaSink", elasticsearch: "NGSIElasticsearchSink" };

test(
  "every Kafka and Elasticsearch storage-name case gives Cygnus's name, from an imported agent.conf",
  SLOW,
  async () => {
    const cases = casesOf("stream-names");
    assert.equal(cases.length, 30);
    for (const { id, sink: kind, params, mappings, in: input, out } of cases) {
      const conf = agentConf({ k: { type: CLASSES[kind], ...params } }, mappings && WITH_MAPPINGS);
      const load = () => imported(conf, { files: { "mappings.conf": mappings ?? "" } }).config;
      if (!out) {
        assert.match(mistakeOf(load), /data_model: expected/, id);
        continue;
      }
      const { rules, sinks } = load();
      // agent.conf can't say an empty prefix.
      if (params.index_prefix === "") sinks.k.cygnus.indexPrefix = "";
      const sink = await createSink(sinks.k, { name: "k", baseFolder: "/", log: createLog({ level: "off" }) });
      const { reading } = rules.apply({ ...input, attrs: [{ name: input.attribute, type: "Number", value: 1 }] });
      const receivedAt = new Date(input.recvTimeTs ?? 0).toISOString();
      assert.deepEqual({ id, ...sink.destination({ ...reading, receivedAt }).names }, { id, ...out });
    }
  },
);

test("imports the servers of the Kafka and Elasticsearch sinks, and names what it leaves behind", () => {
  const { config, notes } = imported(
    agentConf({
      k: { type: CLASSES.kafka, broker_list: "a:9092, b:9093", partitions: 3, zookeeper_endpoint: "z:2181" },
      e: { type: CLASSES.elasticsearch, elasticsearch_host: "es", ssl: true, mapping_type: "t", cast_value: true },
    }),
  );
  const { k, e } = config.sinks;
  assert.deepEqual([k.brokers, k.newTopics.partitions], [["a:9092", "b:9093"], 3]);
  assert.deepEqual([e.url, e.cygnus.castValue], ["https://es:9200", true]);
  assert.match(notes, /zookeeper_endpoint: not carried over/);
  assert.match(notes, /mapping_type: not carried over/);
  const wrong = agentConf({ e: { type: CLASSES.elasticsearch, timezone: "Mars/Olympus" } });
  assert.match(
    mistakeOf(() => imported(wrong)),
    /timezone: expected a time zone/,
  );
});

test("imports the Docker image's Elasticsearch variables", () => {
  const env = {
    CYGNUS_ELASTICSEARCH_HOST: "es",
    CYGNUS_ELASTICSEARCH_PORT: "9201",
    CYGNUS_ELASTICSEARCH_SSL: "true",
    CYGNUS_ELASTICSEARCH_INDEX_PREFIX: "city",
  };
  const sink = imported(undefined, { env }).config.sinks["elasticsearch-sink"];
  assert.deepEqual([sink.url, sink.cygnus.indexPrefix], ["https://es:9201", "city"]);
});
