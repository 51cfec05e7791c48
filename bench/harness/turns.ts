// MQTT into PostgreSQL under different rules or binaries. The differences are smaller than a shared machine's drift, so all the
// gateways stay up and take short turns. Two processes of one binary differ by several percent too, so each round has new ones.
import { BATCH_TIMEOUT_MS, type Setup, startCygnet } from "./cygnet.ts";
import { publishFor } from "./load.ts";
import { median, shown, tabulate } from "./report.ts";
import { type Database, newDatabase, startPostgres } from "./store.ts";
import { meter, secondsSince } from "./usage.ts";

const WARM_UP_TURNS = 2;
export const TURNS = 6;

interface Contender extends Setup {
  /** Throws unless the rules had their effect. */
  check?(database: Database): Promise<void>;
}

function turnsOf(
  cygnet: Awaited<ReturnType<typeof startCygnet>>,
  database: Database,
  seconds: number,
  { protocolVersion }: Setup,
) {
  let [allSent, timedSent, timedSeconds] = [0, 0, 0];
  let finish: ReturnType<typeof meter>;
  return {
    async take(isTimed: boolean) {
      if (isTimed) finish ??= meter(cygnet);
      const { sent, startedAtMs } = await publishFor(cygnet.port, seconds, protocolVersion);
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

/** Prints the rates, and gives each contender's median ratio to the first. */
export async function takeTurns(contenders: Record<string, Contender>, { seconds, rounds }) {
  await using postgres = await startPostgres();

  async function round() {
    await using stack = new AsyncDisposableStack();
    const all = [];
    for (const { check, ...setup } of Object.values(contenders)) {
      const database = stack.use(await newDatabase(postgres));
      const cygnet = stack.use(
        await startCygnet(database.url, { ...setup, sink: { batch: { timeout: BATCH_TIMEOUT_MS }, ...setup.sink } }),
      );
      all.push({ ...turnsOf(cygnet, database, seconds, setup), check: () => check?.(database) });
    }
    for (let turn = -WARM_UP_TURNS; turn < TURNS; turn++) {
      for (const one of turn % 2 ? all.toReversed() : all) await one.take(turn >= 0);
    }
    for (const one of all) await one.check();
    return await Promise.all(all.map((one) => one.result()));
  }

  const runs = [];
  while (runs.length < rounds) runs.push(await round());
  const names = Object.keys(contenders);
  tabulate("rows/s", Object.fromEntries(names.map((name, at) => [name, runs.map((run) => run[at])])));
  const medians: Record<string, number> = {};
  for (const [at, name] of [...names.entries()].slice(1)) {
    const ratios = runs.map((run) => run[at].value / run[0].value);
    console.log(`The ratio of "${name}" in each round: ${ratios.map(shown).join(", ")}`);
    medians[name] = median(ratios);
  }
  return medians;
}
