// MQTT into PostgreSQL with 1,000 pattern rules, of which only the last matches, against the same with none.
import { deliveryRate } from "./harness/cygnet.ts";
import { readFlags } from "./harness/flags.ts";
import { atLeast, compare, heading } from "./harness/report.ts";
import { expectCount, newDatabase, startPostgres } from "./harness/store.ts";

const { seconds, rounds } = readFlags({ seconds: 5 });
const misses = Array.from({ length: 999 }, (_, index) => ({ when: { entityId: `dev\\d+-${index}[a-z]+` } }));
const rules = [...misses, { when: { entityId: "dev(\\d+)" }, set: { entityId: "device_$1" } }];

heading(`MQTT into PostgreSQL for ${seconds} s, with the last of 1,000 pattern rules renaming every entity`);
await using postgres = await startPostgres();
const rates = await compare("rows/s", rounds, {
  async "no rules"() {
    await using database = await newDatabase(postgres);
    return await deliveryRate(database, seconds);
  },
  async "1,000 rules"() {
    await using database = await newDatabase(postgres);
    const run = await deliveryRate(database, seconds, { rules });
    const [{ count }] = await database.query("SELECT count(*) FROM kind0 WHERE entity_id NOT LIKE 'device%'");
    expectCount("rows that the rule did not rename", Number(count), 0);
    return run;
  },
});
atLeast("1,000 rules against none", rates["1,000 rules"] / rates["no rules"], 0.9);
