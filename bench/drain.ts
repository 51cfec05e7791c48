// Drains a backlog into PostgreSQL, against psql's \copy of the same rows into the same tables, with no index.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { scratchFolder } from "../test/support/basics.ts";
import { cacheFolder, provide } from "../test/support/programs.ts";
import { makeBacklog } from "./harness/draining.ts";
import { readFlags } from "./harness/flags.ts";
import { atLeast, compare, crashLosses, heading, shown } from "./harness/report.ts";
import { type Database, expectCount, newDatabase, startPostgres } from "./harness/store.ts";
import { meter, secondsSince } from "./harness/usage.ts";

const { readings, rounds } = readFlags({ readings: 1_000_000 });
const psql = provide({ program: "psql", folders: [`${cacheFolder}/conda/initdb/bin`], debian: ["postgresql-client"] });
if (!psql) throw new Error("the benchmark needs psql");

using files = scratchFolder();
/** The tables that cygnet made. Each one's rows are in a file of its name. */
let exported: { name: string; columns: string }[] | undefined;

/** Runs the commands in psql, which stays alive until it has been measured. */
async function runPsql(database: Database, commands: string[]) {
  const args = ["-X", "-q", "-v", "ON_ERROR_STOP=1", database.url];
  const child = spawn(psql, args, { cwd: files.path, stdio: ["pipe", "pipe", "inherit"] });
  const closed = once(child, "close");
  const finish = meter({ pids: [child.pid] });
  const startedAtMs = performance.now();
  child.stdin.write([...commands, "\\echo done", ""].join("\n"));
  await Promise.race([once(child.stdout, "data"), closed]);
  if (child.exitCode !== null) throw new Error("psql failed");
  const run = finish(readings, secondsSince(startedAtMs));
  child.stdin.end();
  await closed;
  return run;
}

async function exportTables(database: Database) {
  const tables = [];
  for (const { name } of await database.tables()) {
    const [{ columns }] = await database.query(`
      SELECT string_agg(format('%I %s', attname, format_type(atttypid, atttypmod)), ', ' ORDER BY attnum) AS columns
      FROM pg_attribute WHERE attrelid = '${name}'::regclass AND attnum > 0`);
    await runPsql(database, [`\\copy ${name} TO ${name}`]);
    tables.push({ name, columns });
  }
  return tables;
}

heading(`A backlog of ${shown(readings)} readings into PostgreSQL`);
await using postgres = await startPostgres();
await using backlog = await makeBacklog(readings);
const rates = await compare("rows/s", rounds, {
  async cygnet() {
    await using database = await newDatabase(postgres);
    const run = await backlog.drain(database, { sink: { indexes: false } });
    exported ??= await exportTables(database);
    return run;
  },
  async psql() {
    await using database = await newDatabase(postgres);
    for (const { name, columns } of exported) await database.query(`CREATE TABLE ${name} (${columns})`);
    const copies = exported.map(({ name }) => `\\copy ${name} FROM ${name}`);
    const run = await runPsql(database, ["BEGIN;", ...copies, "COMMIT;"]);
    expectCount("rows", await database.countRows(), readings);
    return run;
  },
});
atLeast("cygnet against psql's \\copy", rates.cygnet / rates.psql, 0.6);
crashLosses("psql");
