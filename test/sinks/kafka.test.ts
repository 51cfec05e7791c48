import assert from "node:assert/strict";
import { after, describe, test } from "node:test";
import { parseJson } from "../../src/event/json.ts";
import { Producer } from "../../src/sinks/kafka/producer.ts";
import { until } from "../support/basics.ts";
import { KAFKA_ACCOUNT, startKafkaDoor, TestKafka, withoutKafka } from "../support/kafka.ts";
import { TestProxy } from "../support/proxy.ts";
import { fromPublicEvent, sinkContract } from "./contract.ts";
import { directSink, TIME } from "./direct.ts";
import { noise } from "./flat-records.ts";
import { numbered, range, SLOW, startRig } from "./rig.ts";

const kafka = withoutKafka ? undefined : await TestKafka.start();

describe("with a Kafka broker", { skip: withoutKafka }, () => {
  after(() => kafka?.remove());

  let count = 0;
  const newTopic = () => `topic-${++count}`;
  const at = (port: number) => ({ type: "kafka", brokers: [`127.0.0.1:${port}`] });
  const eventsIn = async (topic: string) => (await kafka.records(topic)).map(({ value }) => parseJson(value));
  const seqsIn = async (topic: string) => (await eventsIn(topic)).map(({ attrs }) => attrs.seq.value);

  sinkContract("kafka", {
    refusesHuge: true,
    repeatsNothing: false,
    async open() {
      const topic = newTopic();
      await kafka.createTopic(topic, 3, { "max.message.bytes": 20_000 });
      const door = await startKafkaDoor(kafka.ports.sasl);
      return {
        port: door.port,
        sink({ port = door.port, password = KAFKA_ACCOUNT.password }) {
          door.advertised = port;
          // A link must be able to read the requests.
          const compression = port === door.port ? "gzip" : "none";
          return { ...at(port), topic, compression, sasl: { ...KAFKA_ACCOUNT, password } };
        },
        read: async () => (await eventsIn(topic)).map(fromPublicEvent),
        stop: door.shut,
        start: door.open,
        async refuseAll() {
          await kafka.configureTopic(topic, "message.timestamp.before.max.ms", "0");
          return () => kafka.configureTopic(topic, "message.timestamp.before.max.ms", "3600000");
        },
        badReading: () => ({ blob: noise(30_000) }),
        remove: door.shut,
      };
    },
  });

  test("an unset clock dates no record, and a body is the record's value", SLOW, async () => {
    const [existing, created] = [newTopic(), newTopic()];
    await kafka.createTopic(existing);
    const { now } = Date;
    const startMs = now();
    Date.now = () => now() - startMs + 60_000;
    try {
      for (const topic of [existing, created]) {
        await using store = await directSink({
          ...at(kafka.ports.open),
          topic,
          body: { id: "{entityId}", v: "{values}" },
        });
        await store.store([{ seq: 1 }]);
      }
    } finally {
      Date.now = now;
    }
    const [[undated], [dated]] = [await kafka.records(existing), await kafka.records(created)];
    assert.equal(undated.batch.maxTimestamp, -1n);
    assert.ok(dated.batch.maxTimestamp >= startMs);
    assert.equal(dated.value, '{"id":"dev1","v":{"seq":1}}');
  });

  test("creates missing topics, keys records by entity, and gives each partition its own via", SLOW, async () => {
    await using rig = await startRig({ ...at(kafka.ports.open), newTopics: { partitions: 4 } });
    const ids = ["21", "foobar", "a-little-bit-long-string", "abc"];
    for (const id of ids) await rig.send(numbered(0, 3), { type: "Pump", id });
    await rig.drained();
    assert.doesNotMatch(rig.gateway.log, /parked|unavailable/);
    const records = await kafka.records("cygnet.default.pump");
    // Java's murmur2 of these keys is -973932308, -790332482, -985981536 and 479470107.
    assert.deepEqual(
      ids.map((id) => records.find(({ key }) => key === id).partition),
      [0, 2, 0, 3],
    );
    const streams = [...Map.groupBy(records, ({ value }) => parseJson(value).via.stream).values()];
    assert.deepEqual(streams.map((stream) => [...new Set(stream.map(({ partition }) => partition))]).sort(), [
      [0],
      [2],
      [3],
    ]);
    for (const stream of streams) {
      const positions = stream.map(({ value }) => parseJson(value).via.position);
      assert.deepEqual(
        positions,
        [...new Set(positions)].sort((a, b) => a - b),
      );
    }
  });

  test("writes with every compression from the binary", SLOW, async () => {
    const codecs = ["none", "gzip", "snappy", "lz4", "zstd"];
    const sinks = Object.fromEntries(
      codecs.map((compression) => [
        compression,
        { ...at(kafka.ports.open), compression, topic: `packed-${compression}`, batch: { timeout: "20ms" } },
      ]),
    );
    await using rig = await startRig({}, { sinks });
    await rig.send(numbered(0, 300));
    for (const [bits, codec] of codecs.entries()) {
      await rig.gateway.drained(codec, 60_000);
      assert.equal((await kafka.records(`packed-${codec}`))[0].batch.attributes & 7, bits);
      assert.deepEqual(await seqsIn(`packed-${codec}`), range(0, 300));
    }
  });

  test("logs in over TLS with each mechanism, and waits when it can't trust the broker", SLOW, async () => {
    const { ca, client } = kafka.certificates;
    const topic = newTopic();
    const sinkWith = (mechanism: string, tls: object) => ({
      ...at(kafka.ports.tls),
      topic,
      tls,
      sasl: { ...KAFKA_ACCOUNT, mechanism },
    });
    await using rig = await startRig(sinkWith("plain", client));
    await rig.send({ seq: 0 });
    assert.match((await rig.becomes("waiting")).lastError, /certificate/);
    for (const [index, mechanism] of ["plain", "scram-sha-256", "scram-sha-512"].entries()) {
      await rig.restart("SIGTERM", sinkWith(mechanism, { ca, ...client }));
      await rig.send({ seq: index + 1 });
      await rig.drained();
    }
    assert.deepEqual(await seqsIn(topic), [0, 1, 2, 3]);
  });

  for (const isSame of [true, false]) {
    const title = isSame
      ? "adds no copy when it resends a batch whose reply was lost"
      : "never lets other events pass for a batch whose reply was lost";
    test(title, SLOW, async () => {
      const topic = newTopic();
      await using door = await startKafkaDoor(kafka.ports.open);
      await using link = await TestProxy.start(door.port);
      door.advertised = link.port;
      await using store = await directSink({ ...at(link.port), topic, compression: "none" });
      await store.store([{ seq: 0 }]);
      const doubtful = store.events([{ seq: 1 }, { seq: 2, note: "lose-this-reply" }]);
      void link.loseReplyTo("lose-this-reply");
      assert.equal((await store.write([doubtful]))[0].kind, "unavailable");
      const later = store.events(numbered(3, 2));
      assert.deepEqual(await store.write([isSame ? [...doubtful, ...later] : later]), [{ kind: "written" }]);
      assert.deepEqual(await seqsIn(topic), range(0, 5));
    });
  }

  test("splits a batch that is larger than a broker takes", SLOW, async () => {
    const topic = newTopic();
    await using store = await directSink({ ...at(kafka.ports.open), topic });
    await store.store(numbered(0, 60).map((reading) => ({ ...reading, blob: noise(40_000) })));
    assert.deepEqual(await seqsIn(topic), range(0, 60));
  });

  test("fails only the topic that it may not write or create", SLOW, async () => {
    await kafka.createTopic("acl.shut");
    const rule = {
      resourceType: 2,
      resourceName: "acl.shut",
      resourcePatternType: 3,
      host: "*",
      operation: 4,
      permissionType: 2,
    };
    await kafka.administer((admin) => admin.createAcls({ creations: [{ ...rule, principal: "User:cygnet" }] }));
    await using store = await directSink({
      ...at(kafka.ports.sasl),
      sasl: KAFKA_ACCOUNT,
      topic: "acl.{entityType}",
      newTopics: { max: 1 },
    });
    await until("the rule to hold", async () => (await store.attempt([{}], { entityType: "shut" })).kind === "failed");
    const [shut, first, second] = await store.write(
      ["shut", "first", "second"].map((entityType) => store.events([{ seq: 0 }], { entityType })),
    );
    assert.deepEqual([shut.kind, first.kind, second.kind], ["failed", "written", "failed"]);
    assert.match(shut.reason, /TOPIC_AUTHORIZATION_FAILED/);
    assert.match(second.reason, /newTopics\.max/);
  });

  test("waits as long as the broker throttles it", SLOW, async () => {
    const entities = [{ entityType: "client-id", entityName: "greedy" }];
    const ops = [{ key: "producer_byte_rate", value: 1000, remove: false }];
    await kafka.administer((admin) => admin.alterClientQuotas({ entries: [{ entities, ops }] }));
    await using store = await directSink({ ...at(kafka.ports.open), topic: newTopic(), clientId: "greedy" });
    const outcome = await until("the quota to bite", async () => {
      const latest = await store.attempt([{ blob: noise(60_000) }]);
      return latest.kind !== "written" && latest;
    });
    assert.match(outcome.reason, /throttles/);
    assert.ok(outcome.retryAfterMs > 1000);
  });

  test("writes Cygnus's records, to a topic for each attribute", SLOW, async () => {
    await using store = await directSink({ ...at(kafka.ports.open), cygnus: { dataModel: "by-attribute" } });
    const attrs = [
      {
        name: "temp",
        type: "Number",
        value: 21.5,
        original: { name: "t", type: "Number" },
        metadata: [{ name: "unit", type: "Text", value: "CEL" }],
      },
      { name: "gone", type: "None", value: null },
    ];
    const original = { service: "town", servicePath: "/old", entityId: "r1", entityType: "Room" };
    await store.store([{}], { service: "city", attrs, original });
    const head = `{"headers":[{"fiware-service":"city"},{"fiware-servicePath":"/old"},{"timestamp":${Date.parse(TIME)}}],"body":{"attributes":[`;
    const valuesIn = async (name) =>
      (await kafka.records(`cityxffffx002fxffffdev1xffffProbexffff${name}`)).map(({ value }) => value);
    assert.deepEqual(await valuesIn("temp"), [
      `${head}{"name":"t","type":"Number","value":21.5,"metadatas":[{"name":"unit","type":"Text","value":"CEL"}]}],"type":"Room","id":"r1"}}`,
    ]);
    assert.deepEqual(await valuesIn("gone"), [
      `${head}{"name":"gone","type":"None","metadatas":[]}],"type":"Room","id":"r1"}}`,
    ]);
  });

  test("carries on in order after the broker is killed", { timeout: 240_000 }, async () => {
    const topic = newTopic();
    await using rig = await startRig({ ...at(kafka.ports.open), topic });
    await rig.send(numbered(0, 50));
    await rig.drained();
    await kafka.kill();
    await rig.send(numbered(50, 50));
    await rig.becomes("waiting");
    await kafka.start();
    await rig.drained();
    assert.deepEqual(await seqsIn(topic), range(0, 100));
  });
});

test("a broker that takes no compression, as Event Hubs Standard, gets the records uncompressed", async () => {
  const [INIT_PRODUCER_ID, UNSUPPORTED_FOR_MESSAGE_FORMAT] = [22, 43];
  const value = Buffer.from("plain ".repeat(50));
  const connection = {
    async send(api, _version, request, ...rest) {
      const errorCode =
        api !== INIT_PRODUCER_ID && !(await request()).buffer.includes(value) ? UNSUPPORTED_FOR_MESSAGE_FORMAT : 0;
      rest.findLast((each) => typeof each === "function")(null, {
        producerId: 1n,
        throttleTimeMs: 0,
        responses: [{ partitionResponses: [{ errorCode }] }],
      });
    },
  };
  const [warnings, verdicts] = [[], []];
  const producer = new Producer(
    { compression: "gzip", timeout: 1000 },
    { warnRarely: (_key, text) => warnings.push(text) },
  );
  const records = [{ key: Buffer.from("a"), value, position: 1 }];
  await producer.append({ connection, topic: "t", partition: 0 }, records, (_count, verdict) => verdicts.push(verdict));
  assert.deepEqual(
    [verdicts, warnings],
    [[{ kind: "written" }], ["the broker takes no gzip, so records go uncompressed"]],
  );
});
