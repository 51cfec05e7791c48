// How long one client that sends one message at a time waits for each acknowledgement, against one bare fsync.
import { closeSync, fsyncSync, openSync, writeSync } from "node:fs";
import { join } from "node:path";
import { scratchFolder } from "../test/support/basics.ts";
import { startCygnet } from "./harness/cygnet.ts";
import { connectDevice } from "./harness/device.ts";
import { readFlags } from "./harness/flags.ts";
import { atMost, compare, heading, median } from "./harness/report.ts";
import { newDatabase, startPostgres } from "./harness/store.ts";
import { meter } from "./harness/usage.ts";

const PAGE_BYTES = 4096;

const { readings, rounds } = readFlags({ readings: 2000 });

async function medianMs(timeOne: () => number | Promise<number>) {
  const tookMs: number[] = [];
  while (tookMs.length < readings) tookMs.push(await timeOne());
  return median(tookMs);
}

heading(`${readings} messages from one client into PostgreSQL, each after the last one's acknowledgement`);
await using postgres = await startPostgres();
const { cygnet, fsync } = await compare("ms", rounds, {
  async cygnet() {
    await using database = await newDatabase(postgres);
    await using cygnet = await startCygnet(database.url);
    using device = await connectDevice(cygnet.port);
    const finish = meter(cygnet);
    const value = await medianMs(device.publish);
    const run = { ...finish(readings, 1), value };
    await cygnet.expectDelivered(database, readings);
    return run;
  },
  // Overwriting one page is the least that a synced write can cost.
  async fsync() {
    using folder = scratchFolder();
    const file = openSync(join(folder.path, "page"), "w");
    const page = Buffer.alloc(PAGE_BYTES);
    const value = await medianMs(() => {
      page[0]++;
      const startedAtMs = performance.now();
      writeSync(file, page, 0, PAGE_BYTES, 0);
      fsyncSync(file);
      return performance.now() - startedAtMs;
    });
    closeSync(file);
    return { value };
  },
});
atMost("ms beyond one fsync", cygnet - fsync, 1);
