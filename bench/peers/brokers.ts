// The MQTT brokers that cygnet is compared with. Use each with `await using`.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import mqtt from "mqtt";
import { freePort, scratchFolder } from "../../test/support/basics.ts";
import { TestMosquitto } from "../../test/support/mosquitto.ts";
import { provide } from "../../test/support/programs.ts";
import { ServerProcess } from "../../test/support/server.ts";

export async function startMosquitto(inFlight = 1000) {
  // Debian's 2.0.11 does not keep to its in-flight limit, which skews the rates.
  const binary = provide({ program: "mosquitto", conda: ["mosquitto>=2.0.20"], isOnlyFromConda: true });
  if (!binary) throw new Error("the benchmark needs micromamba, for conda-forge's Mosquitto");
  const lines = [`max_inflight_messages ${inFlight}`, "log_dest none", "sys_interval 1"];
  const broker = await TestMosquitto.start({ binary, lines });
  return {
    port: broker.port,
    url: broker.url,
    pids: [broker.server.pid],
    /** It includes the few dozen retained messages of `$SYS`. */
    async countStored() {
      const client = await mqtt.connectAsync(broker.url, { reconnectPeriod: 0 });
      const count = new Promise<number>((resolve) => client.once("message", (_, text) => resolve(Number(`${text}`))));
      await client.subscribeAsync("$SYS/broker/store/messages/count");
      return await count.finally(() => client.endAsync());
    },
    [Symbol.asyncDispose]: () => broker[Symbol.asyncDispose](),
  };
}

export function provideNats() {
  const program = provide({ program: "nats-server", debian: ["nats-server"] });
  if (!program) throw new Error("the benchmark needs nats-server on PATH");
  return program;
}

/** JetStream keeps its files as it does by default, without a sync for each message. */
export async function startNats() {
  const folder = scratchFolder();
  const [port, clientPort, monitorPort] = [await freePort(), await freePort(), await freePort()];
  const dataFolder = join(folder.path, "data");
  const settings = {
    server_name: "bench",
    listen: `127.0.0.1:${clientPort}`,
    http: `127.0.0.1:${monitorPort}`,
    jetstream: { store_dir: dataFolder },
    mqtt: { listen: `127.0.0.1:${port}` },
  };
  const config = join(folder.path, "nats.conf");
  writeFileSync(config, JSON.stringify(settings, null, 2));
  const server = new ServerProcess();
  await server.start([provideNats(), "-c", config], () => server.log.includes("Server is ready"));
  return {
    port,
    url: `mqtt://127.0.0.1:${port}`,
    pids: [server.pid],
    dataFolder,
    async countStored(): Promise<number> {
      const report = await (await fetch(`http://127.0.0.1:${monitorPort}/jsz?accounts=true&streams=true`)).json();
      const streams = report.account_details.flatMap((account) => account.stream_detail ?? []);
      return streams.find(({ name }) => name === "$MQTT_msgs").state.messages;
    },
    [Symbol.asyncDispose]: () => server.stop("SIGKILL").finally(folder.remove),
  };
}

/** A broker keeps messages only for a subscriber, so this leaves one that is offline, as cygnet's store is. */
export async function subscribeAndLeave(url: string) {
  const client = await mqtt.connectAsync(url, { clientId: "offline", clean: false, reconnectPeriod: 0 });
  await client.subscribeAsync("site/+/+", { qos: 1 });
  await client.endAsync();
}
