// MQTT into PostgreSQL with three computed values for each reading, against the same with none.
import { readFlags } from "./harness/flags.ts";
import { atLeast, heading } from "./harness/report.ts";
import { expectCount } from "./harness/store.ts";
import { TURNS, takeTurns } from "./harness/turns.ts";

const flags = readFlags({ seconds: 2, rounds: 5 });
const two = { fahrenheit: "temperature * 9 / 5 + 32", charge: "round((battery - 3.1) * 100)" };

const withThird = (third: string) => ({
  rules: [{ compute: { ...two, third } }],
  async check(database) {
    const [{ count }] = await database.query("SELECT count(*) FROM kind0 WHERE fahrenheit + charge IS NULL");
    expectCount("rows without a computed value", Number(count), 0);
    const [{ devices }] = await database.query(
      "SELECT count(DISTINCT entity_id) AS devices FROM kind0 WHERE third IS NOT NULL",
    );
    expectCount("devices with the third value", Number(devices), 100);
  },
});

heading(`MQTT into PostgreSQL in ${TURNS} turns of ${flags.seconds} s, with three computed values`);
const ratios = await takeTurns(
  { plain: {}, "three values": withThird("co2 * humidity / 1000"), "one a delta": withThird("delta(seq)") },
  flags,
);
atLeast("three computed values against none, in the median round", ratios["three values"], 0.8);
atLeast("the same when one of them looks back", ratios["one a delta"], 0.8);
