// A real store of each kind, over TLS, for counting the bytes that reach it.
import { once } from "node:events";
import { connect } from "node:net";
import { createServer } from "node:tls";
import { freePort } from "../../test/support/basics.ts";
import type { makeCertificates } from "../../test/support/certificates.ts";
import { TestGateway } from "../../test/support/gateway.ts";

type Certificates = ReturnType<typeof makeCertificates>;

/** `sink` gives the options for a port that leads to `port`. With `secret` the store refuses the sink. */
export interface MeteredStore {
  port: number;
  sink(port: number, secret?: string): object;
}

const PASSWORD = "bench-s3cret";

/** Takes TLS in front of a server that has none. */
async function secured(port: number, { serverOptions }: Certificates, cleanUp: AsyncDisposableStack) {
  const server = createServer(serverOptions, (client) => {
    const store = connect(port, "127.0.0.1").on("error", () => client.destroy());
    client.on("error", () => store.destroy());
    client.setNoDelay(true).pipe(store.setNoDelay(true)).pipe(client);
  });
  const own = await freePort();
  await once(server.listen(own, "127.0.0.1"), "listening");
  cleanUp.defer(() => void server.close());
  return own;
}

async function otherCygnet(source: object, { server }: Certificates, cleanUp: AsyncDisposableStack) {
  const port = await freePort();
  const sources = { sites: { port, tls: server, users: { "plant-7": PASSWORD }, ...source } };
  cleanUp.use(await TestGateway.start({ sources, sinks: { store: { type: "file", path: "out" } } }));
  return port;
}

const http = (more: object) => async (certificates, cleanUp) => ({
  port: await otherCygnet({ type: "http", users: undefined, token: PASSWORD }, certificates, cleanUp),
  sink: (port, token = PASSWORD) => ({ type: "http", url: `https://127.0.0.1:${port}/ingest`, token, ...more }),
});

/** Each server's support code is loaded only when it is wanted, since that may install the server. */
export const STORES: Record<
  string,
  (certificates: Certificates, cleanUp: AsyncDisposableStack) => Promise<MeteredStore>
> = {
  hub: async (certificates, cleanUp) => ({
    port: await otherCygnet({ type: "edges" }, certificates, cleanUp),
    sink: (port, password = PASSWORD) => ({ type: "hub", url: `wss://127.0.0.1:${port}`, user: "plant-7", password }),
  }),
  http: http({}),
  "http, gzip": http({ gzip: true }),
  async mqtt(certificates, cleanUp) {
    const { TestMosquitto } = await import("../../test/support/mosquitto.ts");
    const broker = cleanUp.use(await TestMosquitto.start({ users: { site: PASSWORD } }));
    return {
      port: await secured(broker.port, certificates, cleanUp),
      sink: (port, password = PASSWORD) => ({
        type: "mqtt",
        url: `mqtts://127.0.0.1:${port}`,
        username: "site",
        password,
      }),
    };
  },
  async postgres({ server: { cert, key } }, cleanUp) {
    const { ownedByPostgres, TestPostgres } = await import("../../test/support/postgres.ts");
    const postgres = cleanUp.use(
      await TestPostgres.start({ ssl: "on", ssl_cert_file: cert, ssl_key_file: ownedByPostgres(key) }),
    );
    await postgres.query(`CREATE ROLE site SUPERUSER LOGIN PASSWORD '${PASSWORD}'`);
    return {
      port: postgres.port,
      sink: (port, password = PASSWORD) => ({
        type: "postgres",
        url: postgres.urlOf("postgres", `site:${password}`, port),
      }),
    };
  },
  async mysql({ server: { cert, key } }, cleanUp) {
    const { TestMariadb } = await import("../../test/support/mariadb.ts");
    const mariadb = cleanUp.use(await TestMariadb.start([`--ssl-cert=${cert}`, `--ssl-key=${key}`]));
    await mariadb.query("CREATE DATABASE plant");
    return {
      port: mariadb.port,
      sink: (port, password) => ({
        type: "mysql",
        url: mariadb.urlOf("plant", password ? `root:${password}` : "root", port),
      }),
    };
  },
  async mongodb(certificates, cleanUp) {
    const { TestMongodb } = await import("../../test/support/mongodb.ts");
    const mongodb = cleanUp.use(await TestMongodb.start());
    const urlOf = (port, password) =>
      mongodb.urlOf("plant", port).replace("//", password ? `//site:${password}@` : "//");
    return {
      port: await secured(mongodb.port, certificates, cleanUp),
      sink: (port, password) => ({ type: "mongodb", url: `${urlOf(port, password)}&tls=true` }),
    };
  },
  async influxdb(certificates, cleanUp) {
    const { INFLUX_ACCOUNT, TestInfluxdb } = await import("../../test/support/influxdb.ts");
    const influx = cleanUp.use(await TestInfluxdb.start());
    const { user, password: right } = INFLUX_ACCOUNT;
    return {
      port: await secured(influx.port, certificates, cleanUp),
      sink: (port, password = right) => ({
        type: "influxdb",
        url: `https://127.0.0.1:${port}`,
        database: "plant",
        user,
        password,
      }),
    };
  },
  async s3(certificates, cleanUp) {
    const { S3_ACCOUNT, TestSeaweedfs } = await import("../../test/support/seaweedfs.ts");
    const store = cleanUp.use(await TestSeaweedfs.start());
    const place = { type: "s3", region: "us-east-1", bucket: store.bucket, ...S3_ACCOUNT };
    return {
      port: await secured(store.port, certificates, cleanUp),
      sink: (port, secretAccessKey = S3_ACCOUNT.secretAccessKey) => ({
        ...place,
        endpoint: `https://127.0.0.1:${port}`,
        secretAccessKey,
      }),
    };
  },
};
