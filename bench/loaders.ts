// Drains a backlog into each store, against that store's own bulk loader with the same rows.
import { scratchFolder } from "../test/support/basics.ts";
import { makeBacklog } from "./harness/draining.ts";
import { readFlags } from "./harness/flags.ts";
import { STORES } from "./harness/loaded-stores.ts";
import { heading, median, runInTurn, shown, tabulate } from "./harness/report.ts";
import { expectCount } from "./harness/store.ts";
import { secondsSince } from "./harness/usage.ts";

const { readings, rounds, stores } = readFlags({ readings: 300_000, stores: Object.keys(STORES).join() });

heading(`A backlog of ${shown(readings)} readings into each store`);
await using backlog = await makeBacklog(readings);
for (const name of stores.split(",")) {
  if (!STORES[name]) throw new Error(`--stores takes some of ${Object.keys(STORES)}`);
  using folder = scratchFolder();
  await using cleanUp = new AsyncDisposableStack();
  const store = await STORES[name](folder.path, cleanUp);
  let round = 0;
  const runs = await runInTurn("rows/s", rounds, {
    async [name]() {
      const place = `drained${++round}`;
      return await backlog.drain({ countRows: () => store.count(place) }, { sink: await store.sink(place) });
    },
    async [store.loader]() {
      const load = await store.prepare(`drained${round}`, `loaded${round}`);
      const startedAtMs = performance.now();
      await load();
      const value = readings / secondsSince(startedAtMs);
      expectCount("rows", await store.count(`loaded${round}`), readings);
      return { value };
    },
  });
  tabulate("rows/s", runs);
  const ratios = runs[name].map(({ value }, index) => value / runs[store.loader][index].value);
  console.log(`${name} against ${store.loader}: ${shown(median(ratios))}, of ${ratios.map(shown).join(", ")}`);
}
