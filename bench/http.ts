// NGSI notifications a second, against a hono handler that only parses the body.
import { fileURLToPath } from "node:url";
import { freePort, isListening } from "../test/support/basics.ts";
import { ServerProcess } from "../test/support/server.ts";
import { startCygnet } from "./harness/cygnet.ts";
import { readFlags } from "./harness/flags.ts";
import { acknowledgementRate, notifyFor } from "./harness/load.ts";
import { atLeast, compare, crashLosses, heading } from "./harness/report.ts";
import { expectCount, newDatabase, startPostgres } from "./harness/store.ts";

const { seconds, connections, rounds } = readFlags({ seconds: 4, connections: 200 });
const source = { type: "http" };
const notify = (port: number, forSeconds: number) => notifyFor(port, forSeconds, connections);

heading(`NGSI notifications of one entity for ${seconds} s, on ${connections} connections`);
await using postgres = await startPostgres();
const { "bare hono": bare, ...own } = await compare("notifications/s", rounds, {
  async "cygnet with the store offline"() {
    await using cygnet = await startCygnet(undefined, { source });
    const { run, sent } = await acknowledgementRate(cygnet, seconds, notify);
    const { queued, parked } = await cygnet.sinkStatus();
    expectCount("waiting events", queued + parked, sent);
    return run;
  },
  async "cygnet writing to PostgreSQL"() {
    await using database = await newDatabase(postgres);
    await using cygnet = await startCygnet(database.url, { source });
    const { run, sent } = await acknowledgementRate(cygnet, seconds, notify);
    await cygnet.expectDelivered(database, sent);
    return run;
  },
  async "bare hono"() {
    const port = await freePort();
    const server = new ServerProcess();
    const script = fileURLToPath(new URL("peers/bare-hono.ts", import.meta.url));
    await server.start([process.execPath, script, `${port}`], () => isListening(port));
    try {
      const { run, sent } = await acknowledgementRate({ port, pids: [server.pid] }, seconds, notify);
      expectCount("parsed entities", await (await fetch(`http://127.0.0.1:${port}/count`)).json(), sent);
      return run;
    } finally {
      await server.stop("SIGKILL");
    }
  },
});
for (const [name, rate] of Object.entries(own)) atLeast(`${name}, against bare hono`, rate / bare, 0.5);
crashLosses("hono");
