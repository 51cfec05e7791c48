// The bytes written to the disk for each event, when 10 come a second and are delivered.

import { setTimeout as sleep } from "node:timers/promises";
import { until } from "../test/support/basics.ts";
import { startCygnet } from "./harness/cygnet.ts";
import { connectDevice } from "./harness/device.ts";
import { readFlags } from "./harness/flags.ts";
import { heading, shown, sideBySide, tabulate } from "./harness/report.ts";
import { newDatabase, startPostgres } from "./harness/store.ts";
import { meter, writtenBytes } from "./harness/usage.ts";

const EVENTS_PER_SECOND = 10;

const { seconds, rounds } = readFlags({ seconds: 30 });
const events = Math.ceil(seconds * EVENTS_PER_SECOND);

async function bytesAnEvent(channel: object, how: "publish" | "send" = "publish") {
  await using database = await newDatabase(postgres);
  await using cygnet = await startCygnet(database.url, { channel });
  using device = await connectDevice(cygnet.port);
  await device.publish();
  await cygnet.drained();
  const finish = meter(cygnet);
  const bytesBefore = writtenBytes(cygnet.pid);
  const sending = Array.from({ length: events }, (_, index) => sleep((index * 1000) / EVENTS_PER_SECOND));
  await Promise.all(sending.map((due) => due.then(device[how])));
  await until("every event to be stored", async () => (await cygnet.sinkStatus()).accepted === events + 1);
  const usage = finish(events, seconds);
  await cygnet.expectDelivered(database, events + 1);
  const bytes = writtenBytes(cygnet.pid) - bytesBefore;
  if (bytes === 0) throw new Error("the kernel counted no writes: set TMPDIR to a folder on a disk");
  return { ...usage, value: bytes / events };
}

heading(`${EVENTS_PER_SECOND} events a second into PostgreSQL for ${seconds} s`);
await using postgres = await startPostgres();
const bytes = tabulate("bytes/event", {
  defaults: await sideBySide(rounds, () => bytesAnEvent({})),
  "QoS 0": await sideBySide(rounds, () => bytesAnEvent({}, "send")),
  "commitInterval 1s": await sideBySide(rounds, () => bytesAnEvent({ commitInterval: "1s" })),
});
for (const [name, each] of Object.entries(bytes)) {
  console.log(`${name}: ${shown((each * EVENTS_PER_SECOND * 86_400) / 1e9)} GB a day`);
}
console.log("The file system's journal and the device's own amplification come on top.");
