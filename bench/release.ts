// The standard reading from MQTT into PostgreSQL, through today's binary and through the latest release's.
import { releasedBinary, withoutRelease } from "../test/release/released.ts";
import { deliveryRate } from "./harness/cygnet.ts";
import { readFlags } from "./harness/flags.ts";
import { compare, heading, shown } from "./harness/report.ts";
import { newDatabase, startPostgres } from "./harness/store.ts";

const { seconds, rounds } = readFlags({ seconds: 6, rounds: 5 });
if (withoutRelease) process.exit(0);

heading(`MQTT into PostgreSQL for ${seconds} s, against the latest release`);
await using postgres = await startPostgres();
async function rateOf(command?: string[]) {
  await using database = await newDatabase(postgres);
  return await deliveryRate(database, seconds, { command });
}
const { today, released } = await compare("rows/s", rounds, {
  today: () => rateOf(),
  released: () => rateOf([releasedBinary]),
});
console.log(`today against the release: ${shown(today / released)}`);
