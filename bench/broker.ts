// What subscribers cost the embedded broker: four loads that must grow in proportion, and fan-out beside Mosquitto.
import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { generate } from "mqtt-packet";
import { persistent, startBroker } from "../test/broker/rig.ts";
import { Peer, publish, upTo } from "../test/sources/peer.ts";
import { until } from "../test/support/basics.ts";
import { logIn } from "./harness/device.ts";
import { readFlags } from "./harness/flags.ts";
import { atMost, compare, crashLosses, heading, shown } from "./harness/report.ts";
import { meter, peakBytes, secondsSince } from "./harness/usage.ts";
import { startMosquitto } from "./peers/brokers.ts";
import { standardReadings } from "./standard-reading.ts";

const SUBSCRIBERS = 100;
const IN_FLIGHT = 200;
const flags = readFlags({ readings: 10_000, "costs-only": false, "fan-out-only": false });

async function inGroups(count: number, work: (n: number) => Promise<unknown>) {
  const all = upTo(count);
  for (let start = 0; start < count; start += 250) await Promise.all(all.slice(start, start + 250).map(work));
}

async function millisecondsOf(work: () => Promise<unknown>) {
  const startedAtMs = performance.now();
  await work();
  return 1000 * secondsSince(startedAtMs);
}

const subscribe = (filters: string[]) => ({
  cmd: "subscribe",
  messageId: 1,
  subscriptions: filters.map((topic) => ({ topic, qos: 1 })),
});

/** Each sets up a load of the given size, and gives the milliseconds of the step that is measured. */
const COSTS = {
  "a 100 KB message to sleeping sessions": {
    sizes: [1000, 9000],
    async run(broker, size: number) {
      await inGroups(size, (n) => broker.sleeper(persistent(`sleeper-${n}`), "all"));
      const device = await broker.connect();
      return await millisecondsOf(() => device.publish("all", randomBytes(100_000)));
    },
  },
  "200 wildcard filters over retained topics": {
    sizes: [6000, 60_000],
    async run(broker, size: number) {
      const device = await broker.connect();
      device.send(...upTo(size).map((n) => publish(n, `site/${n}/state`, "1", { retain: true })));
      await until("the acknowledgements", () => device.packets.length > size, 120_000);
      const reader = await broker.connect();
      return await millisecondsOf(() => {
        reader.send(subscribe(upTo(200).map((n) => `+/+/other${n}`)));
        return reader.got("suback").then(() => reader.ping());
      });
    },
  },
  ...Object.fromEntries(
    ["20MB", "1GB"].map((maxBytes) => [
      `a reading after sessions of 100 subscriptions, in ${maxBytes}`,
      {
        sizes: [150, 1500],
        config: { channel: { maxBytes } },
        async run(broker, size: number) {
          await inGroups(size, async (n) => {
            using peer = await Peer.connect(broker.port, persistent(`greedy-${n}`));
            peer.send(subscribe(upTo(100).map((k) => `plant/${n}/line/${k}/+/`.padEnd(100, "x"))));
            await peer.got("suback");
          });
          const device = await broker.connect();
          return await millisecondsOf(() => device.publish("reading", { level: 1 }));
        },
      },
    ]),
  ),
  "a reading beside clients part-way through 1 MB packets": {
    sizes: [60, 600],
    async run(broker, size: number) {
      const packet = generate(publish(1, "ignored", Buffer.alloc(1_000_000, 0x20)));
      const peers = [];
      await inGroups(size, async () => peers.push(await broker.connect()));
      for (const { socket } of peers) socket.write(packet.subarray(0, -1));
      await sleep(3000);
      const device = await broker.connect();
      const waitedMs = await millisecondsOf(() => device.publish("reading", { level: 1 }));
      for (const { socket } of peers) socket.write(packet.subarray(-1));
      await Promise.all(peers.map((peer) => peer.got("puback")));
      return waitedMs;
    },
  },
};

async function measureCosts() {
  let mostBytes = 0;
  for (const [name, { sizes, config, run }] of Object.entries(COSTS)) {
    console.log(`\n${name}`);
    for (const size of sizes) {
      await using broker = await startBroker(
        {
          inputs: [
            { match: "reading", entityId: "e" },
            { match: "#", ignore: true },
          ],
        },
        config,
      );
      const tookMs = await run(broker, size);
      const bytes = peakBytes(broker.gateway.process.child.pid);
      const { channel } = await broker.gateway.status();
      mostBytes = Math.max(mostBytes, bytes);
      console.log(
        `  ${shown(size).padStart(6)}: ${shown(tookMs)} ms, ${shown(bytes / 1e6)} MB at the peak, ${shown(channel.bytes / 1e6)} MB in the channel`,
      );
    }
  }
  atMost("\nMB at the highest peak", mostBytes / 1e6, 300);
}

/** Acknowledges each QoS 1 message, and resolves once `count` have come. Packets are shorter than 16 KB. */
function receive(socket, count: number) {
  let rest = Buffer.alloc(0);
  let left = count;
  return new Promise<void>((resolve, reject) => {
    socket.on("close", () => reject(new Error("the broker closed a subscriber's connection")));
    socket.on("data", (chunk: Buffer) => {
      const bytes = rest.length > 0 ? Buffer.concat([rest, chunk]) : chunk;
      const answers: number[] = [];
      let at = 0;
      while (at + 3 < bytes.length) {
        const isLong = bytes[at + 1] >= 128;
        const body = at + (isLong ? 3 : 2);
        const end = body + (isLong ? (bytes[at + 1] & 127) + 128 * bytes[at + 2] : bytes[at + 1]);
        if (end > bytes.length) break;
        const id = body + 2 + bytes.readUInt16BE(body);
        answers.push(0x40, 2, bytes[id], bytes[id + 1]);
        at = end;
      }
      rest = bytes.subarray(at);
      socket.write(Buffer.from(answers));
      left -= answers.length / 4;
      if (left === 0) resolve();
    });
  });
}

async function fanOut(port: number, pid: number, clean: boolean) {
  const sockets = await Promise.all(
    upTo(SUBSCRIBERS).map(async (n) => {
      const peer = await Peer.connect(port, { clientId: `subscriber-${n}`, clean });
      await peer.subscribe("site/#");
      return peer.socket.removeAllListeners("data");
    }),
  );
  const readingAt = standardReadings();
  const packets = upTo(flags.readings).map((n) =>
    generate(publish((n % 65_535) + 1, readingAt(n).topic, readingAt(n).body)),
  );
  const device = await logIn(port, "device");
  const finish = meter({ pids: [pid] });
  const startedAtMs = performance.now();
  let [sent, answeredBytes] = [0, 0];
  function fillWindow(chunk = "") {
    answeredBytes += chunk.length;
    const next = Math.min(packets.length, Math.floor(answeredBytes / 4) + IN_FLIGHT);
    if (next > sent) device.write(Buffer.concat(packets.slice(sent, next)));
    sent = next;
  }
  device.on("data", fillWindow);
  fillWindow();
  await Promise.all(sockets.map((socket) => receive(socket, packets.length)));
  const { diskMegabytes, ...run } = finish(SUBSCRIBERS * packets.length, secondsSince(startedAtMs));
  for (const socket of [device, ...sockets]) socket.destroy();
  return run;
}

async function throughCygnet(clean: boolean) {
  await using broker = await startBroker({ inputs: [{ match: "site/{entityType}/{entityId}" }] });
  return await fanOut(broker.port, broker.gateway.process.child.pid, clean);
}

heading("The embedded broker's subscribers");
if (!flags["fan-out-only"]) await measureCosts();
if (!flags["costs-only"]) {
  console.log(`\n${shown(flags.readings)} readings at QoS 1 to each of ${SUBSCRIBERS} subscribers`);
  await compare("deliveries/s", flags.rounds, {
    "cygnet, clean sessions": () => throughCygnet(true),
    "cygnet, persistent sessions": () => throughCygnet(false),
    async Mosquitto() {
      await using broker = await startMosquitto();
      return await fanOut(broker.port, broker.pids[0], false);
    },
  });
  crashLosses("Mosquitto");
}
