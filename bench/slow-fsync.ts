// Acknowledgements a second while writing to PostgreSQL, when strace adds 20 ms to each of cygnet's syncs.
import { binary } from "../test/support/gateway.ts";
import { provide } from "../test/support/programs.ts";
import { startCygnet } from "./harness/cygnet.ts";
import { connectDevice } from "./harness/device.ts";
import { readFlags } from "./harness/flags.ts";
import { acknowledgementRate } from "./harness/load.ts";
import { atLeast, compare, heading, shown } from "./harness/report.ts";
import { newDatabase, startPostgres } from "./harness/store.ts";
import { CLIENTS, IN_FLIGHT } from "./standard-reading.ts";

const DELAY_MS = 20;
/** The most that any gateway could do: all the messages in flight in each sync. */
const ALLOWED = (CLIENTS * IN_FLIGHT) / (DELAY_MS / 1000);

const { seconds, rounds } = readFlags({ seconds: 5 });
const strace = provide({ program: "strace", debian: ["strace"], conda: ["strace"] });
if (!strace) throw new Error("the benchmark needs strace");
const delay = ["-e", "trace=fsync,fdatasync", "-e", `inject=fsync,fdatasync:delay_enter=${DELAY_MS}ms`];
// With -D the process that was started is cygnet itself.
const command = [strace, "-D", "-f", "--seccomp-bpf", "-qq", "-o", "/dev/null", ...delay, binary];

heading(`MQTT into PostgreSQL for ${seconds} s, with ${DELAY_MS} ms added to each fsync`);
await using postgres = await startPostgres();
const rates = await compare("acknowledgements/s", rounds, {
  async cygnet() {
    await using database = await newDatabase(postgres);
    await using cygnet = await startCygnet(database.url, { command });
    const { run, sent } = await acknowledgementRate(cygnet, seconds);
    await cygnet.expectDelivered(database, sent);
    using device = await connectDevice(cygnet.port);
    if ((await device.publish()) < DELAY_MS) throw new Error("an acknowledgement came sooner than a delayed fsync");
    return run;
  },
});
atLeast(`against the ${shown(ALLOWED)}/s that the messages in flight allow`, rates.cygnet / ALLOWED, 0.8);
