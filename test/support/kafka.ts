// A private Kafka broker in KRaft mode on free loopback ports.
import { execFile, spawnSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { connect, createServer, type Socket } from "node:net";
import { join } from "node:path";
import { promisify } from "node:util";
import { Admin, Connection, fetchV11, metadataV4 } from "@platformatic/kafka";
import { freePort, until } from "./basics.ts";
import { makeCertificates, withoutOpenssl } from "./certificates.ts";
import { provideJars } from "./maven.ts";
import { skipWithout } from "./programs.ts";
import { FolderServer } from "./server.ts";

const jars = provideJars("org.apache.kafka:kafka_2.13:4.1.0", "org.slf4j:slf4j-simple:1.7.36");

const javaVersion = jars && /version "(\d+)/.exec(spawnSync(jars.java, ["-version"]).stderr)?.[1];

/** A test's `skip` option. */
export const withoutKafka = skipWithout("Kafka, with Java 17 or later", javaVersion >= 17) || withoutOpenssl;

/** Works with the mechanisms `plain`, `scram-sha-256` and `scram-sha-512`. */
export const KAFKA_ACCOUNT = { user: "cygnet", password: "kafka-s3cret" };

const JAVA_FLAGS = [
  "-Xmx512m",
  "-XX:+UseSerialGC",
  "-XX:TieredStopAtLevel=1",
  "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
];

export class TestKafka extends FolderServer {
  readonly certificates = makeCertificates();
  private readonly settingsFile = join(this.folder.path, "server.properties");

  /** `open` asks for nothing, `sasl` for KAFKA_ACCOUNT, and `tls` for that and a client certificate. */
  private constructor(readonly ports: { open: number; sasl: number; tls: number; controller: number }) {
    super();
  }

  static async start() {
    const [open, sasl, tls, controller] = await Promise.all([freePort(), freePort(), freePort(), freePort()]);
    const kafka = new TestKafka({ open, sasl, tls, controller });
    return kafka.setUp(async () => {
      await kafka.format();
      await kafka.start();
    });
  }

  private async format() {
    const { ports, certificates, folder } = this;
    const { user, password } = KAFKA_ACCOUNT;
    const keystore = join(folder.path, "keystore.pem");
    writeFileSync(
      keystore,
      [certificates.server.key, certificates.server.cert].map((file) => readFileSync(file)).join(""),
    );
    const logins = ["sasl", "tls"].flatMap((listener) => {
      const start = (mechanism) =>
        `listener.name.${listener}.${mechanism}.sasl.jaas.config=org.apache.kafka.common.security`;
      return [
        `${start("plain")}.plain.PlainLoginModule required user_${user}="${password}";`,
        ...["256", "512"].map((bits) => `${start(`scram-sha-${bits}`)}.scram.ScramLoginModule required;`),
      ];
    });
    const listeners = Object.entries(ports).map(([name, port]) => `${name.toUpperCase()}://127.0.0.1:${port}`);
    const settings = `
      process.roles=broker,controller
      node.id=1
      log.dirs=${join(folder.path, "data")}
      listeners=${listeners}
      advertised.listeners=${listeners}
      listener.security.protocol.map=OPEN:PLAINTEXT,SASL:SASL_PLAINTEXT,TLS:SASL_SSL,CONTROLLER:PLAINTEXT
      inter.broker.listener.name=OPEN
      controller.listener.names=CONTROLLER
      controller.quorum.voters=1@127.0.0.1:${ports.controller}
      sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
      ${logins.join("\n")}
      ssl.keystore.type=PEM
      ssl.keystore.location=${keystore}
      ssl.truststore.type=PEM
      ssl.truststore.location=${certificates.ca}
      listener.name.tls.ssl.client.auth=required
      authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
      allow.everyone.if.no.acl.found=true
      super.users=User:ANONYMOUS
      auto.create.topics.enable=false
      offsets.topic.replication.factor=1
      offsets.topic.num.partitions=1
      transaction.state.log.replication.factor=1
      transaction.state.log.min.isr=1
      transaction.state.log.num.partitions=1
      group.initial.rebalance.delay.ms=0
      log.cleaner.dedupe.buffer.size=2000000
      log.index.size.max.bytes=65536`;
    writeFileSync(this.settingsFile, settings);
    const scram = ["256", "512"].flatMap((bits) => [
      "--add-scram",
      `SCRAM-SHA-${bits}=[name=${user},password=${password}]`,
    ]);
    const [java, ...args] = this.command(
      "kafka.tools.StorageTool",
      "format",
      "-t",
      "cygnet-tests-cluster0A",
      "-c",
      this.settingsFile,
      ...scram,
    );
    await promisify(execFile)(java, args);
  }

  private command(...args: string[]) {
    return [jars.java, ...JAVA_FLAGS, `-Djava.io.tmpdir=${this.folder.path}`, "-cp", jars.classPath, ...args];
  }

  private async connected<T>(work: (connection: Connection) => Promise<T>) {
    const connection = new Connection("tests").on("error", () => {});
    try {
      await connection.connect("127.0.0.1", this.ports.open);
      return await work(connection);
    } finally {
      await connection.close();
    }
  }

  /** Starts it again, on the same ports and data. */
  async start() {
    const isReady = () => this.connected(async (link) => (await metadataV4.api.async(link, [], false)).brokers.length);
    await this.server.start(this.command("kafka.Kafka", this.settingsFile), isReady, {}, 180_000);
  }

  async administer<T>(work: (admin: Admin) => Promise<T>) {
    const admin = new Admin({ clientId: "tests", bootstrapBrokers: [`127.0.0.1:${this.ports.open}`], timeout: 30_000 });
    try {
      return await work(admin);
    } finally {
      await admin.close();
    }
  }

  /** `configs` are the topic's, such as `{ "max.message.bytes": 1000 }`. */
  async createTopic(topic: string, partitions = 1, configs = {}) {
    const list = Object.entries(configs).map(([name, value]) => ({ name, value: String(value) }));
    await this.administer((admin) => admin.createTopics({ topics: [topic], partitions, replicas: 1, configs: list }));
    await until(`the topic ${topic}`, () => this.records(topic));
  }

  async configureTopic(topic: string, name: string, value: string) {
    const resources = [{ resourceType: 2, resourceName: topic, configs: [{ name, value }] }];
    await this.administer((admin) => admin.alterConfigs({ resources }));
  }

  /** Partition by partition, each in order. `batch` is the header of the batch that holds the record. */
  records(topic: string) {
    return this.connected(async (connection) => {
      const [{ partitions }] = (await metadataV4.api.async(connection, [topic], false)).topics;
      const from = { currentLeaderEpoch: -1, fetchOffset: 0n, logStartOffset: -1n, partitionMaxBytes: 50e6 };
      const wanted = {
        topic,
        topicId: topic,
        partitions: partitions.map(({ partitionIndex }) => ({ ...from, partition: partitionIndex })),
      };
      const { responses } = await fetchV11.api.async(connection, 0, 0, 50e6, 0, 0, -1, [wanted], [], "");
      return responses[0].partitions.flatMap(({ partitionIndex: partition, records: batches }) =>
        (batches ?? []).flatMap(({ records, ...batch }) =>
          records.map(({ key, value }) => ({ partition, key: key?.toString(), value: value.toString(), batch })),
        ),
      );
    });
  }

  override async remove() {
    await super.remove();
    this.certificates[Symbol.dispose]();
  }
}

function addressBytes(port: number) {
  return Buffer.concat([Buffer.from("127.0.0.1"), Buffer.from([0, 0, port >> 8, port & 255])]);
}

/**
 * A way to a listener without TLS that a test can shut. A client goes to the address that the broker advertises, so
 * the replies are changed to name `advertised`: this port, or that of a link in front of it.
 */
export async function startKafkaDoor(brokerPort: number) {
  const port = await freePort();
  const sockets = new Set<Socket>();
  const own = addressBytes(brokerPort);
  const server = createServer((client) => {
    const broker = connect(brokerPort, "127.0.0.1");
    for (const socket of [client, broker]) {
      sockets.add(socket.setNoDelay(true).on("error", () => {}));
      socket.on("close", () => {
        sockets.delete(socket);
        client.end();
        broker.end();
      });
    }
    client.on("data", (data) => broker.write(data));
    let unsent = Buffer.alloc(0);
    broker.on("data", (data) => {
      unsent = Buffer.concat([unsent, data]);
      while (unsent.length >= 4 && unsent.length >= 4 + unsent.readInt32BE(0)) {
        const reply = unsent.subarray(0, 4 + unsent.readInt32BE(0));
        unsent = unsent.subarray(reply.length);
        for (let at = reply.indexOf(own); at !== -1; at = reply.indexOf(own, at + 1))
          addressBytes(door.advertised).copy(reply, at);
        client.write(reply);
      }
    });
  });
  const door = {
    port,
    advertised: port,
    open: () => new Promise((resolve) => server.listen(port, "127.0.0.1", resolve)),
    shut: () =>
      new Promise((resolve) => {
        server.close(resolve);
        for (const socket of sockets) socket.destroy();
      }),
    [Symbol.asyncDispose]: () => door.shut(),
  };
  await door.open();
  return door;
}
