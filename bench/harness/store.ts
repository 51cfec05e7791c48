// The PostgreSQL that benchmarks write to, with a new database for each run.
import { TestPostgres, withoutPostgres } from "../../test/support/postgres.ts";

export function startPostgres() {
  if (withoutPostgres) throw new Error(`the benchmark ${withoutPostgres}`);
  return TestPostgres.start({ autovacuum: "off" });
}

export function expectCount(what: string, counted: number, wanted: number) {
  if (counted !== wanted) throw new Error(`counted ${counted} ${what}, and expected ${wanted}`);
}

const LIST_TABLES = `SELECT oid::regclass::text AS name, pg_relation_size(oid) AS bytes FROM pg_class
  WHERE relkind = 'r' AND relnamespace = 'public'::regnamespace AND relname !~ '^cygnet|_latest$' ORDER BY 1`;

let databases = 0;

/** Use it with `await using`. */
export async function newDatabase(postgres: TestPostgres) {
  const name = `bench${++databases}`;
  await postgres.query(`CREATE DATABASE ${name}`);
  const client = await postgres.connect(name);
  const query = async (text: string) => (await client.query(text)).rows;
  const tables = (): Promise<{ name: string; bytes: string }[]> => query(LIST_TABLES);
  return {
    url: postgres.urlOf(name),
    urlThrough: (port: number) => postgres.urlOf(name, "postgres", port),
    query,
    tables,
    async countRows() {
      const counts = (await tables()).map(({ name }) => `(SELECT count(*) FROM ${name})`);
      return Number((await query(`SELECT ${["0", ...counts].join(" + ")} AS counted`))[0].counted);
    },
    async [Symbol.asyncDispose]() {
      await client.end();
      await postgres.query(`DROP DATABASE ${name} WITH (FORCE)`);
    },
  };
}

export type Database = Awaited<ReturnType<typeof newDatabase>>;
