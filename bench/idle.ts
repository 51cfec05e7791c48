// The CPU time and the disk writes of a gateway that has delivered some readings, and now gets none.
import { setTimeout as sleep } from "node:timers/promises";
import { startCygnet } from "./harness/cygnet.ts";
import { readFlags } from "./harness/flags.ts";
import { publish } from "./harness/load.ts";
import { atMost, heading, sideBySide, tabulate } from "./harness/report.ts";
import { newDatabase, startPostgres } from "./harness/store.ts";
import { cpuSeconds, filesIn, writtenBytes } from "./harness/usage.ts";
import { DEVICES } from "./standard-reading.ts";

const { seconds, rounds } = readFlags({ seconds: 20 });
/** Long enough for the channel to tidy up after the last delivery. */
const settleSeconds = Math.min(15, seconds);

heading(`${seconds} s without a message, ${settleSeconds} s after the last delivery`);
await using postgres = await startPostgres();
const runs = await sideBySide(rounds, async () => {
  await using database = await newDatabase(postgres);
  await using cygnet = await startCygnet(database.url);
  await publish(cygnet.port, DEVICES);
  await cygnet.expectDelivered(database, DEVICES);
  await sleep(settleSeconds * 1000);
  const [cpuBefore, bytesBefore, startedAtMs] = [cpuSeconds(cygnet.pid), writtenBytes(cygnet.pid), Date.now()];
  await sleep(seconds * 1000);
  return {
    value: ((cpuSeconds(cygnet.pid) - cpuBefore) / seconds) * 100,
    bytes: writtenBytes(cygnet.pid) - bytesBefore,
    files: filesIn(cygnet.dataFolder).filter(({ mtimeMs }) => mtimeMs > startedAtMs).length,
  };
});
atMost("% of a core", tabulate("% of a core", { cygnet: runs }).cygnet, 0.5);
atMost("bytes written, in the worst run", Math.max(...runs.map(({ bytes }) => bytes)), 0);
atMost("files changed, in the worst run", Math.max(...runs.map(({ files }) => files)), 0);
