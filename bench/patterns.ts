// MQTT into PostgreSQL with 1,000 pattern rules, of which only the last matches, against the same with none.
import { readFlags } from "./harness/flags.ts";
import { atLeast, heading } from "./harness/report.ts";
import { expectCount } from "./harness/store.ts";
import { TURNS, takeTurns } from "./harness/turns.ts";

const flags = readFlags({ seconds: 2, rounds: 9 });
const misses = Array.from({ length: 999 }, (_, index) => ({ when: { entityId: `dev\\d+-${index}[a-z]+` } }));
const rules = [...misses, { when: { entityId: "dev(\\d+)" }, set: { entityId: "device_$1" } }];

async function check(database) {
  const [{ count }] = await database.query("SELECT count(*) FROM kind0 WHERE entity_id NOT LIKE 'device%'");
  expectCount("rows that the rule did not rename", Number(count), 0);
}

heading(
  `MQTT into PostgreSQL in ${TURNS} turns of ${flags.seconds} s, with the last of 1,000 rules renaming every entity`,
);
const ratios = await takeTurns({ "no rules": {}, "1,000 rules": { rules, check } }, flags);
atLeast("1,000 rules against none, in the median round", ratios["1,000 rules"], 0.9);
