// A backlog that is made once, and drained from a copy in each run.
import { setTimeout as sleep } from "node:timers/promises";
import { until } from "../../test/support/basics.ts";
import { startCygnet } from "./cygnet.ts";
import { publishMany } from "./load.ts";
import { type Database, expectCount } from "./store.ts";
import { meter, secondsSince } from "./usage.ts";

const POLL_MS = 50;
const PATIENCE_SECONDS = 600;
const WARM_UP_SHARE = 0.15;

/** Use it with `await using`. */
export async function makeBacklog(readings: number) {
  await using cleanUp = new AsyncDisposableStack();
  const filler = cleanUp.use(await startCygnet(undefined));
  await filler.tellSink("pause");
  await publishMany(filler.port, readings);
  expectCount("queued events", (await filler.sinkStatus()).queued, readings);
  await filler.gateway.stop();

  /**
   * Rows a second in a new process, from resuming the sink until the backlog is gone. With `seconds` it is the steady
   * rate: the clock starts after a warm-up that creates the tables, and runs for at most that long.
   */
  async function drain(database: Database, { sink = {}, url = database.url, seconds = 0 } = {}) {
    await using cygnet = await startCygnet(url, { sink, copyOf: filler.dataFolder });
    let delivered = 0;
    async function awaitDelivered(wanted: number, forSeconds = PATIENCE_SECONDS) {
      const sinceMs = performance.now();
      while (delivered < wanted && secondsSince(sinceMs) < forSeconds) {
        await sleep(POLL_MS);
        ({ delivered } = await cygnet.sinkStatus());
      }
    }
    const startClock = () => ({ finish: meter(cygnet), atMs: performance.now(), before: delivered });

    let clock = startClock();
    await cygnet.tellSink("resume");
    await awaitDelivered(1);
    if (delivered === 0) throw new Error(`nothing was delivered: ${cygnet.gateway.log}`);
    if (seconds) {
      await awaitDelivered(readings * WARM_UP_SHARE, seconds / 2);
      // The clock starts and stops as a write is counted, since writes can be far apart.
      await awaitDelivered(Math.min(delivered + 1, readings));
      if (delivered < readings) clock = startClock();
      await awaitDelivered(readings, seconds);
      await awaitDelivered(Math.min(delivered + 1, readings));
    } else {
      await awaitDelivered(readings);
      expectCount("delivered events", delivered, readings);
    }
    const run = clock.finish(delivered - clock.before, secondsSince(clock.atMs));
    await cygnet.tellSink("pause");
    // A write may still be under way.
    await until("a row for each delivered event", async () => {
      expectCount("rows", await database.countRows(), (await cygnet.sinkStatus()).delivered);
      return true;
    });
    return run;
  }

  const kept = cleanUp.move();
  return { drain, [Symbol.asyncDispose]: () => kept.disposeAsync() };
}
