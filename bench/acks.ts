// Acknowledgements a second while nothing takes the messages away, against brokers that don't sync.
import { execFileSync } from "node:child_process";
import { until } from "../test/support/basics.ts";
import { startCygnet } from "./harness/cygnet.ts";
import { readFlags } from "./harness/flags.ts";
import { acknowledgementRate } from "./harness/load.ts";
import { atLeast, compare, crashLosses, heading, shown } from "./harness/report.ts";
import { expectCount } from "./harness/store.ts";
import { provideNats, startMosquitto, startNats, subscribeAndLeave } from "./peers/brokers.ts";

const { seconds, rounds } = readFlags({ seconds: 4 });

async function intoBroker(start: typeof startNats | typeof startMosquitto) {
  await using broker = await start();
  await subscribeAndLeave(broker.url);
  const { run, sent } = await acknowledgementRate(broker, seconds);
  let stored = 0;
  const holdsAll = async () => {
    stored = await broker.countStored();
    return stored >= sent;
  };
  // A peer that drops what it acknowledged is a finding, and no reason to end the run.
  await until("the broker's count", holdsAll).catch(() => console.log(`A broker kept ${stored} of ${sent} messages.`));
  return run;
}

const natsVersion = execFileSync(provideNats(), ["--version"], { encoding: "utf8" }).trim();
heading(`QoS 1 for ${seconds} s with the store or the subscriber offline, against ${natsVersion}`);
const rates = await compare("acknowledgements/s", rounds, {
  async cygnet() {
    await using cygnet = await startCygnet(undefined);
    const { run, sent } = await acknowledgementRate(cygnet, seconds);
    const { queued, parked } = await cygnet.sinkStatus();
    expectCount("waiting events", queued + parked, sent);
    return run;
  },
  "NATS JetStream": () => intoBroker(startNats),
  "Mosquitto in memory": () => intoBroker(startMosquitto),
});
atLeast("cygnet against NATS JetStream", rates.cygnet / rates["NATS JetStream"], 1.5);
console.log(`cygnet against Mosquitto in memory: ${shown(rates.cygnet / rates["Mosquitto in memory"])} (no target)`);
crashLosses("NATS", "Mosquitto");
