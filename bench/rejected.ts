// What rejected rows cost when they came in one large body, against the same rows in small bodies.
import Database from "libsql";
import { startRig } from "../test/sinks/rig.ts";
import { readFlags } from "./harness/flags.ts";
import { atMost, compare, heading } from "./harness/report.ts";
import { expectCount } from "./harness/store.ts";
import { meter, secondsSince } from "./harness/usage.ts";

const SMALL_BODY_ROWS = 1000;
const REJECTED_EVERY = 1000;
const { readings, rounds } = readFlags({ readings: 200_000 });

async function deliver(rowsABody: number) {
  await using rig = await startRig({ type: "libsql", url: "file:history.db" });
  const tell = (action: string) => rig.gateway.admin(`/v1/sinks/store/${action}`, { method: "POST" });
  await rig.send({ n: -1 });
  await rig.drained();
  await tell("pause");
  const database = new Database(`${rig.gateway.folder.path}/history.db`);
  database.exec(`CREATE TRIGGER refuse BEFORE INSERT ON probe WHEN NEW.n % ${REJECTED_EVERY} = 0
    BEGIN SELECT RAISE(ABORT, 'refused'); END`);
  database.close();
  for (let first = 0; first < readings; first += rowsABody) {
    await rig.send(Array.from({ length: Math.min(rowsABody, readings - first) }, (_, at) => ({ n: first + at })));
  }
  const [finish, startedAtMs] = [meter({ pids: [rig.gateway.process.child.pid] }), performance.now()];
  await tell("resume");
  const { delivered } = await rig.gateway.drained("store", 600_000);
  const { cpuSeconds } = finish(readings, secondsSince(startedAtMs));
  expectCount("rows", delivered, 1 + readings - Math.ceil(readings / REJECTED_EVERY));
  return { value: cpuSeconds };
}

heading(`${readings} rows into libSQL, which rejects one in ${REJECTED_EVERY}`);
const costs = await compare("CPU s", rounds, {
  small: () => deliver(SMALL_BODY_ROWS),
  large: () => deliver(readings),
});
atMost("one large body against small ones", costs.large / costs.small, 1.25);
