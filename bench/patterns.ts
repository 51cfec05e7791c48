// MQTT into PostgreSQL with 1,000 pattern rules, of which only the last matches, against the same with none.
// The difference is smaller than a shared machine's drift, so both gateways stay up and take short turns. Two
// processes of one binary differ by several percent too, so there are more rounds than elsewhere, each with a new pair.
import { BATCH_TIMEOUT_MS, startCygnet } from "./harness/cygnet.ts";
import { readFlags } from "./harness/flags.ts";
import { publishFor } from "./harness/load.ts";
import { atLeast, heading, median, shown, tabulate } from "./harness/report.ts";
import { type Database, expectCount, newDatabase, startPostgres } from "./harness/store.ts";
import { meter, secondsSince } from "./harness/usage.ts";

const WARM_UP_TURNS = 2;
const TURNS = 6;

const { seconds, rounds } = readFlags({ seconds: 2, rounds: 9 });
const misses = Array.from({ length: 999 }, (_, index) => ({ when: { entityId: `dev\\d+-${index}[a-z]+` } }));
const rules = [...misses, { when: { entityId: "dev(\\d+)" }, set: { entityId: "device_$1" } }];
const sink = { batch: { timeout: BATCH_TIMEOUT_MS } };

function turnsOf(cygnet: Awaited<ReturnType<typeof startCygnet>>, database: Database) {
  let [allSent, timedSent, timedSeconds] = [0, 0, 0];
  let finish: ReturnType<typeof meter>;
  return {
    async take(isTimed: boolean) {
      if (isTimed) finish ??= meter(cygnet);
      const { sent, startedAtMs } = await publishFor(cygnet.port, seconds);
      await cygnet.drained();
      allSent += sent;
      if (isTimed) [timedSent, timedSeconds] = [timedSent + sent, timedSeconds + secondsSince(startedAtMs)];
    },
    async result() {
      await cygnet.expectDelivered(database, allSent);
      return finish(timedSent, timedSeconds);
    },
  };
}

heading(`MQTT into PostgreSQL in ${TURNS} turns of ${seconds} s, with the last of 1,000 rules renaming every entity`);
await using postgres = await startPostgres();

async function round() {
  await using plainDatabase = await newDatabase(postgres);
  await using ruledDatabase = await newDatabase(postgres);
  await using plain = await startCygnet(plainDatabase.url, { sink });
  await using ruled = await startCygnet(ruledDatabase.url, { sink, rules });
  const both = [turnsOf(plain, plainDatabase), turnsOf(ruled, ruledDatabase)];
  for (let turn = -WARM_UP_TURNS; turn < TURNS; turn++) {
    for (const one of turn % 2 ? both.toReversed() : both) await one.take(turn >= 0);
  }
  const [{ count }] = await ruledDatabase.query("SELECT count(*) FROM kind0 WHERE entity_id NOT LIKE 'device%'");
  expectCount("rows that the rule did not rename", Number(count), 0);
  return await Promise.all(both.map((one) => one.result()));
}

const runs = [];
while (runs.length < rounds) runs.push(await round());
tabulate("rows/s", { "no rules": runs.map(([run]) => run), "1,000 rules": runs.map(([, run]) => run) });
const ratios = runs.map(([plain, ruled]) => ruled.value / plain.value);
console.log(`The ratio in each round: ${ratios.map(shown).join(", ")}`);
atLeast("1,000 rules against none, in the median round", median(ratios), 0.9);
