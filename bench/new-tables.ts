// What a new table costs in a local libSQL file, as `by-entity` makes more and more of them.
import { startRig } from "../test/sinks/rig.ts";
import { readFlags } from "./harness/flags.ts";
import { atMost, heading, tabulate } from "./harness/report.ts";
import { meter, secondsSince } from "./harness/usage.ts";
import { standardReadings } from "./standard-reading.ts";

const STEP = 200;
const { tables, rounds } = readFlags({ tables: 1000 });

heading(`${tables} entities, each with a table of its own, ${STEP} at a time`);
const runs = {};
for (let round = 0; round < rounds; round++) {
  await using rig = await startRig({ type: "libsql", url: "file:history.db", dataModel: "by-entity" });
  const reading = standardReadings();
  const tell = (action: string) => rig.gateway.admin(`/v1/sinks/store/${action}`, { method: "POST" });
  await rig.send(reading(0).body, { id: "warm-up" });
  await rig.drained();
  for (let first = 0; first < tables; first += STEP) {
    await tell("pause");
    for (let at = first; at < first + STEP; at++) await rig.send(reading(at).body, { id: `dev${at}` });
    const [finish, startedAtMs] = [meter({ pids: [rig.gateway.process.child.pid] }), performance.now()];
    await tell("resume");
    await rig.drained();
    const seconds = secondsSince(startedAtMs);
    const name = `tables ${first + 1} to ${first + STEP}`;
    runs[name] = [...(runs[name] ?? []), { value: finish(STEP, seconds).cpuMicrosAnEvent / 1000 }];
  }
}
const costs = Object.values(tabulate("CPU ms a table", runs));
atMost("the last against the first", costs.at(-1) / costs[0], 1.5);
