// Stores that can be filled twice with the same rows: by a sink, and by their own bulk loader.
import { execFile } from "node:child_process";
import { once } from "node:events";
import { createServer, request } from "node:http";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { promisify } from "node:util";
import { gunzipSync, gzipSync } from "node:zlib";
import { freePort } from "../../test/support/basics.ts";
import { provide } from "../../test/support/programs.ts";
import { sum } from "./usage.ts";

/** A place is a database, or what the store has instead. Each is filled once. */
export interface LoadedStore {
  loader: string;
  sink(place: string): Promise<object>;
  count(place: string): Promise<number>;
  /** Takes what the sink wrote to `from`, and gives the work that loads it into `to`. */
  prepare(from: string, to: string): Promise<() => Promise<unknown>>;
}

const TABLES = Array.from({ length: 10 }, (_, index) => `kind${index}`);

function program(wanted: Parameters<typeof provide>[0]) {
  const path = provide(wanted);
  if (!path) throw new Error(`the benchmark needs ${wanted.program}`);
  return async (...args: string[]) => (await promisify(execFile)(path, args, { maxBuffer: 1e9 })).stdout;
}

/** For a store whose bulk loader is a route: passes a sink's requests on, and keeps them to be sent again. */
async function recorder(storePort: number, bulkPath: RegExp, cleanUp: AsyncDisposableStack) {
  const kept = [];
  const server = createServer(async (incoming, reply) => {
    const { method, url: path, headers } = incoming;
    const body = await buffer(incoming);
    if (bulkPath.test(path)) kept.push({ path, headers, body });
    request({ host: "127.0.0.1", port: storePort, method, path, headers }, (answer) =>
      answer.pipe(reply.writeHead(answer.statusCode, answer.headers)),
    ).end(body);
  });
  const port = await freePort();
  await once(server.listen(port, "127.0.0.1"), "listening");
  cleanUp.defer(() => void server.close());
  function replay(from: string, to: string) {
    const requests = kept.splice(0).map(({ path, headers, body }) => ({
      url: `http://127.0.0.1:${storePort}${path.replace(from, to)}`,
      headers: Object.fromEntries(Object.entries(headers).filter(([name]) => /^(content-[te]|auth)/.test(name))),
      body: gzipSync(gunzipSync(body).toString().replaceAll(from, to)),
    }));
    return async () => {
      for (const { url, ...rest } of requests) await (await fetch(url, { method: "POST", ...rest })).text();
    };
  }
  return { url: `http://127.0.0.1:${port}`, replay };
}

/** Each server's support code is loaded only when it is wanted, since that may install the server. */
export const STORES: Record<string, (folder: string, cleanUp: AsyncDisposableStack) => Promise<LoadedStore>> = {
  async mysql(folder, cleanUp) {
    const { TestMariadb } = await import("../../test/support/mariadb.ts");
    const mariadb = cleanUp.use(await TestMariadb.start(["--innodb-log-file-size=256M"]));
    const each = (statement: (table: string) => string) => mariadb.query(TABLES.map(statement).join(";"));
    return {
      loader: "LOAD DATA",
      async sink(place) {
        await mariadb.query(`CREATE DATABASE ${place}`);
        return { type: "mysql", url: mariadb.urlOf(place), indexes: false };
      },
      count: async (place) =>
        sum((await each((table) => `SELECT count(*) n FROM ${place}.${table}`)).map(([{ n }]) => n)),
      async prepare(from, to) {
        const fileOf = (table: string) => join(folder, `${to}-${table}`);
        await mariadb.query(`CREATE DATABASE ${to}`);
        await each((table) => `CREATE TABLE ${to}.${table} LIKE ${from}.${table}`);
        await each((table) => `SELECT * FROM ${from}.${table} INTO OUTFILE '${fileOf(table)}'`);
        return () => each((table) => `LOAD DATA INFILE '${fileOf(table)}' INTO TABLE ${to}.${table}`);
      },
    };
  },
  async libsql(folder) {
    const sqlite = program({ program: "sqlite3", debian: ["sqlite3"], conda: ["sqlite"] });
    const fileOf = (name: string) => join(folder, name);
    const counts = TABLES.map((table) => `(SELECT count(*) FROM ${table})`).join("+");
    return {
      loader: "sqlite3's .import",
      sink: async (place) => ({ type: "libsql", url: `file:${fileOf(place)}`, indexes: false }),
      count: async (place) => Number(await sqlite("-readonly", fileOf(place), `SELECT ${counts}`)),
      async prepare(from, to) {
        const exports = TABLES.flatMap((table) => [`.once ${fileOf(table)}`, `SELECT * FROM ${table}`]);
        await sqlite("-csv", fileOf(from), ...exports);
        await sqlite(fileOf(to), "PRAGMA journal_mode = WAL", await sqlite(fileOf(from), ".schema"));
        return () => sqlite("-csv", fileOf(to), ...TABLES.map((table) => `.import ${fileOf(table)} ${table}`));
      },
    };
  },
  async mongodb(folder, cleanUp) {
    const { TestMongodb } = await import("../../test/support/mongodb.ts");
    const [dump, restore] = ["mongodump", "mongorestore"].map((name) =>
      program({ program: name, conda: ["mongo-tools"] }),
    );
    const mongodb = cleanUp.use(await TestMongodb.start());
    const address = ["--quiet", "--host=127.0.0.1", `--port=${mongodb.port}`];
    return {
      loader: "mongorestore",
      sink: async (place) => ({ type: "mongodb", url: mongodb.urlOf(place) }),
      count: (place) =>
        mongodb.use(async (client) =>
          sum(await Promise.all(TABLES.map((name) => client.db(place).collection(name).countDocuments()))),
        ),
      async prepare(from, to) {
        await dump(...address, `--db=${from}`, `--out=${folder}`);
        return () => restore(...address, `--db=${to}`, join(folder, from));
      },
    };
  },
  async influxdb(_folder, cleanUp) {
    const { INFLUX_ACCOUNT, TestInfluxdb } = await import("../../test/support/influxdb.ts");
    const influx = cleanUp.use(await TestInfluxdb.start());
    const { url, replay } = await recorder(influx.port, /^\/write/, cleanUp);
    return {
      loader: "/write",
      async sink(database) {
        await influx.query(`CREATE DATABASE ${database}`);
        return { type: "influxdb", url, database, ...INFLUX_ACCOUNT };
      },
      count: async (place) => sum((await influx.query("SELECT count(seq) FROM /./", place)).map(({ count }) => count)),
      async prepare(from, to) {
        await influx.query(`CREATE DATABASE ${to}`);
        return replay(from, to);
      },
    };
  },
  async opensearch(_folder, cleanUp) {
    const { TestOpensearch } = await import("../../test/support/opensearch.ts");
    const search = cleanUp.use(await TestOpensearch.start());
    const { url, replay } = await recorder(search.port, /_bulk/, cleanUp);
    return {
      loader: "_bulk",
      sink: async (place) => ({ type: "opensearch", url, index: `${place}-{entityType}` }),
      async count(place) {
        await search.request("POST", `/${place}*/_refresh`);
        return (await search.request("GET", `/${place}*/_count`)).count;
      },
      async prepare(from, to) {
        for (const [name, { mappings }] of Object.entries(await search.request("GET", `/${from}*`))) {
          await search.request("PUT", `/${name.replace(from, to)}`, { mappings });
        }
        return replay(from, to);
      },
    };
  },
};
