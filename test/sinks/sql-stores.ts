// An empty database in each SQL store, and a way to read it without losing a digit.
import { join } from "node:path";
import { after } from "node:test";
import Database from "libsql";
import { parseJson } from "../../src/event/json.ts";
import { scratchFolder } from "../support/basics.ts";
import { TestMariadb, withoutMariadb } from "../support/mariadb.ts";
import { TestPostgres, withoutPostgres } from "../support/postgres.ts";
import type { Place, StoredEvent } from "./contract.ts";
import { startHrana } from "./hrana.ts";

export const PASSWORD = "right-s3cret";

export interface SqlPlace extends Place {
  /** The database's name, or the file's path. */
  name: string;
  /** Runs statements as the owner. Names are quoted with double quotes in every store. */
  run(sql: string): Promise<unknown>;
  /** A table's rows in the order they were written, with JSON parsed and times as ISO text. */
  rows(table: string): Promise<Record<string, unknown>[]>;
  tables(): Promise<string[]>;
  [Symbol.asyncDispose](): Promise<unknown>;
}

const FIXED = ["time", "entity_id", "entity_type", "service_path", "gateway", "received_at", "event_id", "extra"];

/** Puts events together again from either of our layouts. */
export function eventsOf(rows): StoredEvent[] {
  const isRowLayout = rows.some((row) => "value_json" in row);
  const runs = [];
  for (const row of rows) {
    const cells = isRowLayout
      ? [[row.name, row.value_number ?? row.value_text ?? row.value_bool ?? row.value_json]]
      : Object.entries(row).filter(([name, value]) => !FIXED.includes(name) && value !== null);
    const extras = Object.entries(row.extra ?? {}).filter(([, rest]) => "value" in rest);
    const last = runs.at(-1);
    const goesOn = isRowLayout && last?.eventId === row.event_id && !last.pairs.some(([name]) => name === row.name);
    if (!goesOn) runs.push({ eventId: row.event_id, entityId: row.entity_id, pairs: [] });
    runs.at(-1).pairs.push(...cells, ...extras.map(([name, { value }]) => [name, value]));
  }
  return runs.map(({ pairs, ...event }) => ({ ...event, values: Object.fromEntries(pairs) }));
}

const quote = (name: string) => `"${name.replaceAll('"', '""')}"`;
const isoTime = (text: string) => `${text.replace(" ", "T").replace(/\+00$/, "")}Z`;
const zip = (names: string[], cells: unknown[]) => Object.fromEntries(names.map((name, at) => [name, cells[at]]));

function place(parts): SqlPlace {
  return {
    read: async () => eventsOf(await parts.rows("probe")),
    async badReading() {
      await parts.run("CREATE TABLE probe (entity_id text, event_id text, seq integer CHECK (seq >= 0))");
      return { seq: -4 };
    },
    [Symbol.asyncDispose]: async () => await parts.remove?.(),
    ...parts,
  };
}

/** Starts a server at its first use, and removes it after the calling file's tests. */
function shared<T extends { remove(): Promise<void> }>(start: () => Promise<T>) {
  let starting: Promise<T> | undefined;
  after(async () => await (await starting)?.remove());
  return () => {
    starting ??= start();
    return starting;
  };
}

let count = 0;

export function postgresPlaces(settings = {}) {
  const started = shared(async () => {
    const server = await TestPostgres.start({ timezone: "Asia/Tokyo", ...settings });
    await server.query(`CREATE ROLE writer LOGIN PASSWORD '${PASSWORD}'`);
    return server;
  });
  const parsers = { 16: (text) => text === "t", 1114: isoTime, 1184: isoTime };
  for (const oid of [20, 21, 23, 114, 700, 701, 1700, 3802]) parsers[oid] = parseJson;
  const types = { getTypeParser: (oid: number) => parsers[oid] ?? String };

  return async () => {
    const server = await started();
    const name = `db${++count}`;
    await server.query(`CREATE DATABASE ${name} OWNER writer`);
    async function rows(table: string, schema = "public") {
      const client = await server.connect(name);
      await client.query("SET timezone = 'UTC'");
      const text = `SELECT * FROM ${quote(schema)}.${quote(table)} AS t ORDER BY t.xmin::text::bigint, t.ctid`;
      const result = await client.query({ text, types, rowMode: "array" }).finally(() => client.end());
      const names = result.fields.map((field) => field.name);
      return result.rows.map((row) => zip(names, row));
    }
    const listed = "SELECT nullif(schemaname, 'public') AS s, relname AS t FROM pg_stat_user_tables";
    const parts = {
      name,
      server,
      port: server.port,
      sink: ({ port, password = PASSWORD } = {}) => ({
        type: "postgres",
        url: server.urlOf(name, `writer:${password}`, port),
      }),
      run: (sql: string) => server.query(`SET ROLE writer; ${sql}`, [], name),
      rows,
      tables: async () => (await server.query(listed, [], name)).map(({ s, t }) => (s ? `${s}.${t}` : t)).sort(),
      stop: () => server.kill(),
      start: () => server.start(),
      async refuseAll() {
        await parts.run(
          "CREATE TABLE probe (time timestamptz, entity_id text, event_id text) PARTITION BY RANGE (time)",
        );
        return () => parts.run("CREATE TABLE rest PARTITION OF probe DEFAULT");
      },
    };
    return place(parts) as SqlPlace & typeof parts;
  };
}

export function mariadbPlaces(flags: string[] = []) {
  const started = shared(async () => {
    const server = await TestMariadb.start(["--default-time-zone=+09:00", "--sql-mode=NO_BACKSLASH_ESCAPES", ...flags]);
    await server.query(`CREATE USER writer IDENTIFIED BY '${PASSWORD}'; GRANT ALL ON *.* TO writer`);
    return server;
  });
  const parsers = { TINY: (text) => text === "1", NEWDECIMAL: parseJson, LONGLONG: parseJson, DATETIME: isoTime };
  function typeCast(field, next) {
    const isJson = field.type === "BLOB" && field.length > 2 ** 30;
    const parse = isJson ? parseJson : parsers[field.type];
    const text = parse && field.string("utf8");
    return parse ? text && parse(text) : next();
  }

  return async () => {
    const server = await started();
    const name = `db${++count}`;
    await server.query(`CREATE DATABASE ${name} CHARACTER SET utf8mb4`);
    async function rows(table: string, database = name) {
      const connection = await server.connect(database);
      await connection.query("SET sql_mode = 'ANSI_QUOTES'");
      try {
        // The driver refuses to read a column named __proto__ under that name.
        const names = (await connection.query(`SHOW COLUMNS FROM ${quote(table)}`))[0].map((column) => column.Field);
        const sql = `SELECT ${names.map((each, at) => `${quote(each)} AS c${at}`)} FROM ${quote(table)}`;
        return (await connection.query({ sql, typeCast, rowsAsArray: true }))[0].map((row) => zip(names, row));
      } finally {
        await connection.end();
      }
    }
    const parts = {
      name,
      server,
      port: server.port,
      sink: ({ port, password = PASSWORD } = {}) => ({
        type: "mysql",
        allowPublicKeyRetrieval: true,
        url: server.urlOf(name, `writer:${password}`, port),
      }),
      run: (sql: string) => server.query(`SET sql_mode = 'ANSI_QUOTES'; ${sql}`, name),
      rows,
      tables: async () => (await server.query("SHOW TABLES", name)).flatMap(Object.values).sort(),
      async refuseAll() {
        await parts.run(`CREATE TABLE probe (time datetime(6), entity_id text, event_id text)
          PARTITION BY RANGE COLUMNS (time) (PARTITION early VALUES LESS THAN ('2020-01-01'))`);
        return () => parts.run("ALTER TABLE probe ADD PARTITION (PARTITION rest VALUES LESS THAN (MAXVALUE))");
      },
      stop: () => server.kill(),
      start: () => server.start(),
    };
    return place(parts) as SqlPlace & typeof parts;
  };
}

function libsqlParts() {
  const folder = scratchFolder();
  const name = join(folder.path, "history.db");
  function using<T>(work: (database: Database.Database) => T): T {
    const database = new Database(name);
    try {
      database.exec("PRAGMA busy_timeout = 10000");
      return work(database);
    } finally {
      database.close();
    }
  }
  function select(sql: string) {
    return using((database) => {
      const statement = database.prepare(sql).safeIntegers(true);
      const columns = statement.columns();
      const decode = (cell, at: number) => {
        if (cell === null) return null;
        if (columns[at].type === "BOOLEAN") return cell === 1n;
        return typeof cell === "bigint" || columns[at].type === "JSON TEXT" ? parseJson(String(cell)) : cell;
      };
      const names = columns.map((column) => column.name);
      return statement
        .raw(true)
        .all()
        .map((row) => zip(names, row.map(decode)));
    });
  }
  return {
    name,
    select,
    run: async (sql: string) => using((database) => database.exec(sql)),
    rows: async (table: string) => select(`SELECT * FROM ${quote(table)} ORDER BY _rowid_`),
    tables: async () => select("SELECT name FROM sqlite_schema WHERE type = 'table' ORDER BY 1").map((row) => row.name),
    remove: folder.remove,
  };
}

export function localLibsqlPlace() {
  const parts = libsqlParts();
  let holder: Database.Database;
  const more = {
    ...parts,
    sink: () => ({ type: "libsql", url: `file:${parts.name}` }),
    // An outage is another program that holds the write lock.
    stop() {
      holder = new Database(parts.name);
      holder.exec("PRAGMA busy_timeout = 10000; BEGIN IMMEDIATE");
    },
    start: () => holder.exec("ROLLBACK"),
  };
  return place(more) as SqlPlace & typeof more;
}

export async function remoteLibsqlPlace() {
  const parts = libsqlParts();
  const server = await startHrana(parts.name, PASSWORD);
  const sink = ({ port = server.port, password = PASSWORD } = {}) => ({
    type: "libsql",
    url: `http://127.0.0.1:${port}`,
    token: password,
  });
  const remove = () => server.stop().then(parts.remove);
  return place({ ...parts, port: server.port, stop: server.stop, start: server.start, sink, remove });
}

export const sqlStores = () => [
  { name: "PostgreSQL", open: postgresPlaces(), skip: withoutPostgres },
  { name: "MariaDB", open: mariadbPlaces(), skip: withoutMariadb },
  { name: "a libSQL file", open: localLibsqlPlace, skip: false },
];
