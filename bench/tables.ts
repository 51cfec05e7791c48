// MQTT into PostgreSQL with a table for each of the 1,000 devices, against one for each of their 10 kinds.
import { deliveryRate } from "./harness/cygnet.ts";
import { readFlags } from "./harness/flags.ts";
import { atLeast, compare, heading } from "./harness/report.ts";
import { expectCount, newDatabase, startPostgres } from "./harness/store.ts";
import { DEVICES, KINDS } from "./standard-reading.ts";

const { seconds, rounds } = readFlags({ seconds: 4 });

async function intoTables(dataModel: string, tables: number) {
  await using database = await newDatabase(postgres);
  const run = await deliveryRate(database, seconds, { sink: { dataModel } });
  expectCount("tables", (await database.tables()).length, tables);
  return run;
}

heading(`MQTT into PostgreSQL for ${seconds} s, after a warm-up that creates the tables`);
await using postgres = await startPostgres();
const rates = await compare("rows/s", rounds, {
  "10 tables": () => intoTables("by-entity-type", KINDS),
  "1,000 tables": () => intoTables("by-entity", DEVICES),
});
atLeast("1,000 tables against 10", rates["1,000 tables"] / rates["10 tables"], 0.5);
