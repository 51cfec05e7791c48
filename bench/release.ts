// The standard reading from MQTT into PostgreSQL, through today's binary and through the latest release's.
import { releasedBinary, withoutRelease } from "../test/release/released.ts";
import { deliveryRate, type Setup } from "./harness/cygnet.ts";
import { readFlags } from "./harness/flags.ts";
import { compare, heading, shown } from "./harness/report.ts";
import { newDatabase, startPostgres } from "./harness/store.ts";

const { seconds, rounds } = readFlags({ seconds: 6, rounds: 5 });
if (withoutRelease) process.exit(0);

heading(`MQTT into PostgreSQL for ${seconds} s, against the latest release`);
await using postgres = await startPostgres();
async function rateOf(setup: Setup) {
  await using database = await newDatabase(postgres);
  return await deliveryRate(database, seconds, setup);
}
const {
  today,
  "today, MQTT 5": version5,
  released,
} = await compare("rows/s", rounds, {
  // The release makes no index.
  today: () => rateOf({ sink: { indexes: false } }),
  "today, MQTT 5": () => rateOf({ sink: { indexes: false }, protocolVersion: 5 }),
  released: () => rateOf({ command: [releasedBinary] }),
});
console.log(`today against the release: ${shown(today / released)}, and on MQTT 5 ${shown(version5 / released)}`);
