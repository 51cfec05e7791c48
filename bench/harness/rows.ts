// Measures any pipeline by the rows that reach PostgreSQL, from the first reading sent until the last can be counted.
import { setTimeout as sleep } from "node:timers/promises";
import { BATCH_TIMEOUT_MS } from "./cygnet.ts";
import type { Database } from "./store.ts";
import { type Contender, meter } from "./usage.ts";

const STALL_MS = 60_000;

/** Gives the time at which all rows were there. Counting costs CPU, so it waits until the tables stop growing. */
async function awaitRows(database: Database, wanted: number) {
  let sizes = "";
  let grewAtMs = performance.now();
  let counted = 0;
  while (performance.now() - grewAtMs < STALL_MS) {
    const tables = JSON.stringify(await database.tables());
    const nowMs = performance.now();
    if (tables !== sizes) {
      sizes = tables;
      grewAtMs = nowMs;
    } else if (nowMs - grewAtMs > BATCH_TIMEOUT_MS) {
      counted = await database.countRows();
      if (counted === wanted) return nowMs;
      if (counted > wanted) break;
    }
    await sleep(25);
  }
  throw new Error(`counted ${counted} rows for ${wanted} readings`);
}

/** `send` is called for a warm-up with a share of the load, and then for the whole. */
export async function rowsPerSecond(
  database: Database,
  contender: Contender,
  send: (share: number) => Promise<{ sent: number; startedAtMs: number }>,
) {
  const warmUp = await send(0.1);
  await awaitRows(database, warmUp.sent);
  const finish = meter(contender);
  const { sent, startedAtMs } = await send(1);
  const endedAtMs = await awaitRows(database, warmUp.sent + sent);
  return finish(sent, (endedAtMs - startedAtMs) / 1000);
}
