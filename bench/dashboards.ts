// What a dashboard asks of a large table, with and without `indexes` and `latest`, and what those cost a write.
import { startCygnet } from "./harness/cygnet.ts";
import { makeBacklog } from "./harness/draining.ts";
import { readFlags } from "./harness/flags.ts";
import { publishMany } from "./harness/load.ts";
import { atLeast, compare, heading, shown } from "./harness/report.ts";
import { expectCount, newDatabase, startPostgres } from "./harness/store.ts";
import { DEVICES } from "./standard-reading.ts";

const { rows, readings, rounds, only } = readFlags({ rows: 10_000_000, readings: 300_000, only: "both" });
const READINGS_A_DAY = 288;
const TABLE = '"default"';

await using postgres = await startPostgres();
if (only !== "writes") await reading();
if (only !== "reads") await writing();

/** cygnet makes both tables and the latest values. The history behind them is generated in the server. */
async function reading() {
  heading(`${shown(rows)} rows of ${shown(DEVICES)} devices in PostgreSQL, each reporting every five minutes`);
  await using database = await newDatabase(postgres);
  {
    await using cygnet = await startCygnet(database.url, { sink: { dataModel: "by-service", latest: true } });
    await publishMany(cygnet.port, DEVICES);
    await cygnet.drained();
  }
  const [{ indexname, indexdef }] = await database.query("SELECT * FROM pg_indexes WHERE tablename = 'default'");
  await database.query(`DROP INDEX ${indexname}`);
  await database.query(`INSERT INTO ${TABLE} (time, received_at, entity_id, entity_type, service_path, gateway, event_id,
      seq, temperature, humidity, co2, battery, status)
    SELECT time - ago * interval '5 minutes', received_at - ago * interval '5 minutes', entity_id, entity_type,
      service_path, gateway, event_id, ago, temperature, humidity, co2, battery, status
    FROM generate_series(${Math.ceil(rows / DEVICES) - 1}, 1, -1) AS ago,
      LATERAL (SELECT * FROM default_latest WHERE ago > 0 OFFSET 0) AS device`);
  await database.query("VACUUM ANALYZE");

  const timed = (sql: string, wanted: number) => async () => {
    const startedAtMs = performance.now();
    expectCount("rows", (await database.query(sql)).length, wanted);
    return { value: performance.now() - startedAtMs };
  };
  const [{ since }] = await database.query(
    "SELECT (time - interval '1 day')::text AS since FROM default_latest WHERE entity_id = 'dev7'",
  );
  const lastDay = timed(
    `SELECT time, temperature FROM ${TABLE} WHERE entity_id = 'dev7' AND time > '${since}' ORDER BY time`,
    READINGS_A_DAY,
  );
  const values = "entity_id, time, temperature, humidity, co2, battery, status";
  const plain = await compare("ms", rounds, {
    "last day, plain table": lastDay,
    "latest values, plain table": timed(
      `SELECT DISTINCT ON (entity_id) ${values} FROM ${TABLE} ORDER BY entity_id, time DESC`,
      DEVICES,
    ),
  });
  await database.query(indexdef);
  const ready = await compare("ms", rounds, {
    "last day, with the index": lastDay,
    "latest values, from latest": timed(`SELECT ${values} FROM default_latest`, DEVICES),
  });
  const [before, after] = [plain, ready].map(Object.values);
  atLeast("one device's last day, times faster", before[0] / after[0], 50);
  atLeast("the fleet's latest values, times faster", before[1] / after[1], 50);
}

async function writing() {
  heading(`A backlog of ${shown(readings)} readings into PostgreSQL`);
  await using backlog = await makeBacklog(readings);
  const drainWith = (sink: object) => async () => {
    await using database = await newDatabase(postgres);
    return await backlog.drain(database, { sink });
  };
  const { neither, ...others } = await compare("rows/s", rounds, {
    neither: drainWith({ indexes: false }),
    indexes: drainWith({}),
    "indexes and latest": drainWith({ latest: true }),
  });
  for (const [name, rate] of Object.entries(others)) console.log(`${name}, against neither: ${shown(rate / neither)}`);
}
