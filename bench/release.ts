// The standard reading from MQTT into PostgreSQL, through today's binary and through the latest release's.
import { releasedBinary, withoutRelease } from "../test/release/released.ts";
import { readFlags } from "./harness/flags.ts";
import { heading, shown } from "./harness/report.ts";
import { TURNS, takeTurns } from "./harness/turns.ts";

const flags = readFlags({ seconds: 2, rounds: 5 });
if (withoutRelease) process.exit(0);

heading(`MQTT into PostgreSQL in ${TURNS} turns of ${flags.seconds} s, against the latest release`);
// The release makes no index.
const sink = { indexes: false };
const ratios = await takeTurns(
  { released: { command: [releasedBinary] }, today: { sink }, "MQTT 5": { sink, protocolVersion: 5 } },
  flags,
);
console.log(`today against the release: ${shown(ratios.today)}, and on MQTT 5 ${shown(ratios["MQTT 5"])}`);
