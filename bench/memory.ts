// Resident memory when idle, with idle clients and under full load, and whether it stays flat over one long run.
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { generate } from "mqtt-packet";
import { startCygnet } from "./harness/cygnet.ts";
import { logIn } from "./harness/device.ts";
import { readFlags } from "./harness/flags.ts";
import { publish, publishFor } from "./harness/load.ts";
import { atMost, heading, median, shown, tabulate } from "./harness/report.ts";
import { type Database, newDatabase, startPostgres } from "./harness/store.ts";
import { meter, peakBytes, residentBytes } from "./harness/usage.ts";
import { KINDS } from "./standard-reading.ts";

const STRETCHES = 6;
const SAMPLES_A_STRETCH = 30;
const LOG_INS_AT_ONCE = 50;

const { seconds, clients, rounds } = readFlags({ seconds: 180, clients: 5000 });
const briefSeconds = Math.min(4, seconds);

/** Gives the resident bytes while the clients are connected. Each must then answer a ping. */
async function withIdleClients({ port, pid }) {
  const sockets = [];
  try {
    while (sockets.length < clients) {
      const length = Math.min(LOG_INS_AT_ONCE, clients - sockets.length);
      sockets.push(
        ...(await Promise.all(Array.from({ length }, (_, at) => logIn(port, `idle-${sockets.length + at}`)))),
      );
    }
    await sleep(briefSeconds * 500);
    const bytes = residentBytes(pid);
    for (const socket of sockets) {
      socket.write(generate({ cmd: "pingreq" }));
      await once(socket, "data", { signal: AbortSignal.timeout(30_000) });
    }
    return bytes;
  } finally {
    for (const socket of sockets) socket.destroy();
  }
}

async function whenIdle() {
  await using database = await newDatabase(postgres);
  await using cygnet = await startCygnet(database.url);
  // The sink has then loaded its driver and connected.
  await publish(cygnet.port, KINDS);
  await cygnet.expectDelivered(database, KINDS);
  await sleep(briefSeconds * 1000);
  return [residentBytes(cygnet.pid), await withIdleClients(cygnet)];
}

/** Empties the tables, since a long run would fill the disk, and gives the number of rows that they held. */
async function takeRows(database: Database) {
  let rows = 0;
  for (const { name } of await database.tables()) {
    await database.query(`BEGIN; LOCK ${name}`);
    rows += Number((await database.query(`SELECT count(*) FROM ${name}`))[0].count);
    await database.query(`TRUNCATE ${name}; COMMIT`);
  }
  return rows;
}

/** Gives the run, and the median resident megabytes in each stretch of it. */
async function underLoad(forSeconds: number) {
  await using database = await newDatabase(postgres);
  await using cygnet = await startCygnet(database.url);
  const finish = meter(cygnet);
  const stretches: number[] = [];
  let taken = 0;
  async function watch() {
    while (stretches.length < STRETCHES) {
      const samples: number[] = [];
      while (samples.length < SAMPLES_A_STRETCH) {
        await sleep((forSeconds * 1000) / STRETCHES / SAMPLES_A_STRETCH);
        samples.push(residentBytes(cygnet.pid) / 1e6);
      }
      stretches.push(median(samples));
    }
  }
  const loading = publishFor(cygnet.port, forSeconds);
  async function keepEmpty() {
    const isOver = loading.then(() => true);
    while (!(await Promise.race([isOver, sleep(30_000, false, { ref: false })]))) taken += await takeRows(database);
  }
  const [load] = await Promise.all([loading, watch(), keepEmpty()]);
  await cygnet.expectDelivered(database, load.sent - taken);
  const usage = finish(load.sent, load.seconds);
  return { run: { ...usage, value: peakBytes(cygnet.pid) / 1e6 }, rate: usage.value, stretches };
}

heading("Resident memory, from MQTT into PostgreSQL");
await using postgres = await startPostgres();
const [idle, held, loaded] = [[], [], []];
for (let round = 0; round < rounds; round++) {
  const [idleBytes, heldBytes] = await whenIdle();
  idle.push({ value: idleBytes / 1e6 });
  held.push({ value: heldBytes / 1e6 });
  loaded.push((await underLoad(briefSeconds)).run);
}
const megabytes = tabulate("MB", {
  idle,
  [`holding ${shown(clients)} idle clients`]: held,
  [`peak in ${briefSeconds} s of full load`]: loaded,
});
const { run, rate, stretches } = await underLoad(seconds);
console.log(
  `One run of ${seconds} s at ${shown(rate)} readings/s, MB in each sixth: ${stretches.map(shown).join(", ")}`,
);
atMost("MB when idle", megabytes.idle, 80);
atMost(`MB at the peak of ${seconds} s of full load`, run.value, 200);
// The first sixth is the warm-up.
atMost("the last sixth against the second", stretches.at(-1) / stretches[1], 1.1);
console.log(`Each of the ${shown(clients)} idle clients answered a ping, and every row was counted.`);
