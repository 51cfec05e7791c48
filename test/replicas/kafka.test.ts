import assert from "node:assert/strict";
import { after, describe, test } from "node:test";
import { Connection, deleteRecordsV1, offsetFetchV5, Producer } from "@platformatic/kafka";
import { until } from "../support/basics.ts";
import { KAFKA_ACCOUNT, startKafkaDoor, TestKafka, withoutKafka } from "../support/kafka.ts";
import { withoutPostgres } from "../support/postgres.ts";
import { runFleet } from "./fleet.ts";
import { ARCHIVE, archived, PATIENCE_MS, prepareReplicas, SLOW } from "./support.ts";

const kafka = withoutKafka ? undefined : await TestKafka.start();

describe("with a Kafka broker", { skip: withoutKafka }, () => {
  after(() => kafka?.remove());

  const address = () => `127.0.0.1:${kafka.ports.open}`;
  const hub = (topic: string, more = {}) => ({
    sources: { bus: { type: "kafka", brokers: address(), topics: [topic], group: topic, ...more } },
    sinks: ARCHIVE,
  });
  const PLAIN = { inputs: [{ match: "+/{entityId}" }] };
  const record = (topic: string, partition: number, key: string, value: string) => ({
    topic,
    partition,
    key: Buffer.from(key),
    value: Buffer.from(value),
  });
  const plain = (topic: string, seq: number) => record(topic, 0, "pump7", `{"seq":${seq}}`);

  /** As an edge gateway's kafka sink writes it. */
  function forwarded(topic: string, partition: number, seq: number) {
    const time = "2024-01-01T00:00:00.000Z";
    const names = { service: "default", servicePath: "/", entityId: `p${partition}`, entityType: "Pump" };
    const via = { stream: `edge.${partition}`, position: seq };
    const event = { eventId: `e${seq}`, gateway: "edge", time, receivedAt: time, ...names };
    return record(topic, partition, names.entityId, JSON.stringify({ ...event, attrs: { seq: { value: seq } }, via }));
  }

  async function producing(work, options = {}) {
    const producer = new Producer({ clientId: "tests", bootstrapBrokers: [address()], retries: 30, ...options });
    await work(producer).finally(() => producer.close());
  }
  const produce = (messages) => producing((producer) => producer.send({ messages }));

  async function asking(request) {
    const connection = new Connection("tests");
    await connection.connect("127.0.0.1", kafka.ports.open);
    return await request(connection).finally(() => connection.close());
  }

  async function reportedOffset(name: string) {
    const groups = [{ groupId: name, memberEpoch: -1, topics: [{ name, partitionIndexes: [0] }] }];
    const { topics } = await asking((connection) => offsetFetchV5.api.async(connection, groups, false));
    return Number(topics[0].partitions[0].committedOffset);
  }

  async function seqsOf(replicas, entityId: string, last: number) {
    const seqs = () => archived(replicas.path).filter((event) => event.entityId === entityId);
    await until(`${entityId}'s ${last}`, () => seqs().some(({ attrs }) => attrs.seq.value === last), PATIENCE_MS);
    return seqs().map(({ attrs }) => attrs.seq.value);
  }

  test(
    "every reading of three edges is stored once and in order, through kills and a third replica",
    { ...SLOW, skip: withoutPostgres },
    () => runFleet(kafka),
  );

  test("partitions move from 2 replicas to 3 and back, with their offsets and their repeats", SLOW, async () => {
    await kafka.createTopic("moving", 3);
    await using replicas = await prepareReplicas(hub("moving"));
    const send = (...seqs: number[]) =>
      produce([0, 1, 2].flatMap((partition) => seqs.map((seq) => forwarded("moving", partition, seq))));
    async function expect(...seqs: number[]) {
      for (const id of ["p0", "p1", "p2"]) assert.deepEqual((await seqsOf(replicas, id, seqs.at(-1))).sort(), seqs, id);
    }
    await send(1, 2);
    await replicas.start("1/2", "2/2");
    await expect(1, 2);

    await replicas.start("3/3");
    const waiting = /moving:2 waits until replica 1\/2 hands it over/;
    const early = await replicas.reaches("3/3", "its wait", ({ sources }) => waiting.test(sources.bus.problem));
    assert.equal(early.accepted, 0);
    // One is drained while it runs, and one after a crash.
    await replicas.stop("2/2", "SIGKILL");
    await Promise.all(["1/2", "2/2"].map(replicas.drain));
    await replicas.stop("1/2");
    await send(1, 2, 3);
    await replicas.start("1/3", "2/3");
    await expect(1, 2, 3);

    for (const name of ["1/3", "2/3", "3/3"]) await replicas.drain(name).then(() => replicas.stop(name));
    await send(3, 4);
    await replicas.start("1/2", "2/2");
    await expect(1, 2, 3, 4);
    // Each partition has 2 + 3 + 2 records, and none was taken twice.
    const statuses = await Promise.all(["1/2", "2/2", "3/3"].map((name) => replicas.command(name, "status", "--json")));
    assert.equal(
      statuses.reduce((sum, { stdout }) => sum + JSON.parse(stdout).accepted, 0),
      21,
    );
  });

  test("reads other producers' records through inputs, across an outage, and reports its offset", SLOW, async () => {
    await using door = await startKafkaDoor(kafka.ports.sasl);
    const login = { brokers: `127.0.0.1:${door.port}`, sasl: KAFKA_ACCOUNT };
    await using replicas = await prepareReplicas(hub("plain", { ...PLAIN, ...login, topics: ["pla*"] }));
    await replicas.start("1/1");
    await replicas.reaches("1/1", "its wait", ({ sources }) => sources.bus.problem === 'no topic fits "pla*"');
    await kafka.createTopic("plain");
    await produce([plain("plain", 1), record("plain", 0, "pump7", '{"seq":'), plain("plain", 2)]);
    assert.deepEqual(await seqsOf(replicas, "pump7", 2), [1, 2]);
    assert.equal((await replicas.status("1/1")).channel.deadLetters.unreadable, 1);
    assert.match((await replicas.command("1/1", "check", "--connect")).stdout, /source "bus": ok/);

    await door.shut();
    await replicas.reaches("1/1", "the outage", ({ sources }) => !sources.bus.ready);
    await producing(
      async (producer) => {
        for (const [seq, end] of Object.entries({ 3: "commit", 4: "abort", 5: "commit" })) {
          const transaction = await producer.beginTransaction();
          await transaction.send({ messages: [plain("plain", Number(seq))] });
          await transaction[end]();
        }
      },
      { idempotent: true, transactionalId: "plain" },
    );
    await door.open();
    assert.deepEqual(await seqsOf(replicas, "pump7", 5), [1, 2, 3, 5]);
    // Six records, and a marker for each transaction.
    await until("the lag to be 0", async () => (await reportedOffset("plain")) === 9, PATIENCE_MS);
  });

  test("can start at the end, and says so when retention has passed it", SLOW, async () => {
    await kafka.createTopic("short");
    await produce([plain("short", 0)]);
    await using replicas = await prepareReplicas(hub("short", { ...PLAIN, startAt: "latest" }));
    await replicas.start("1/1");
    await replicas.reaches("1/1", "its partition", ({ sources }) => sources.bus.ready && !sources.bus.problem);
    await produce([plain("short", 1)]);
    await seqsOf(replicas, "pump7", 1);
    await replicas.stop("1/1");
    await produce([2, 3, 4].map((seq) => plain("short", seq)));
    const cut = [{ name: "short", partitions: [{ partitionIndex: 0, offset: 4n }] }];
    await asking((connection) => deleteRecordsV1.api.async(connection, cut, 30_000));
    await replicas.start("1/1");
    assert.deepEqual(await seqsOf(replicas, "pump7", 4), [1, 4]);
    const told = /Kafka deleted 2 records of short:0 before they were read \(offsets 2 to 3\)/;
    assert.match(replicas.log("1/1"), told);
    assert.match((await replicas.status("1/1")).sources.bus.problem, told);
  });
});
