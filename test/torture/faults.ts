// The faults. Each one ends with everything running again, and throws if the gateway doesn't recover by itself.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { until } from "../support/basics.ts";
import { cygnet, launch, type TestGateway } from "../support/gateway.ts";
import type { LoopDisk } from "./disk.ts";
import { type HttpSender, LARGE_READINGS, type Sender } from "./senders.ts";
import type { Store } from "./stores.ts";

export interface Rig {
  gateway: TestGateway;
  senders: Sender[];
  /** Sends only when a fault tells it to. */
  largeSender: HttpSender;
  disk: LoopDisk | undefined;
  strace: string | undefined;
  /** Whether a store is on another disk than the gateway. */
  hasServer: boolean;
  /** How many of the full disks made the gateway stop acknowledging. */
  blockingDisks: number;
}

type Random = () => number;
type Server = NonNullable<Store["server"]>;

const PATIENCE_MS = 90_000;
const between = (random: Random, least: number, most: number) => Math.round(least + random() * (most - least));

/** Waits until every sender has had a new acknowledgement. */
export function flowing({ senders }: Rig) {
  const before = senders.map(({ acknowledged }) => acknowledged);
  const isFlowing = () => senders.every(({ acknowledged }, index) => acknowledged > before[index]);
  return until("readings to be acknowledged again", isFlowing, PATIENCE_MS);
}

async function kill({ gateway }: Rig, atOnce?: () => void) {
  const ended = gateway.stop("SIGKILL");
  atOnce?.();
  const { code } = await ended;
  if (code !== null) throw new Error(`the gateway had ended by itself, with status ${code}`);
}

/** Runs the gateway with a stretch of some system calls failing, and waits until it is past them. */
async function failCalls(rig: Rig, random: Random, calls: string, error: string, after: number) {
  const trace = join(rig.gateway.folder.path, "failed-calls");
  const first = between(random, after, 2 * after);
  const inject = `inject=${calls}:error=${error}:when=${first}..${first + between(random, 0, 3)}`;
  // -D keeps the gateway as our own child, for the next kill.
  const strace = [rig.strace, "-D", "-f", "--seccomp-bpf", "-qq", "-Z", "-o", trace, "-e", `trace=${calls}`];
  await kill(rig);
  await rig.gateway.start({ command: [...strace, "-e", inject, ...cygnet] });
  await until(`${calls} to fail`, () => readFileSync(trace, "utf8").includes("INJECTED"), PATIENCE_MS);
  // Half of the time the next fault comes at once, while it is unknown what the failed call has stored.
  if (random() < 0.5) return;
  await sleep(100);
  await flowing(rig);
}

async function runAWhile(rig: Rig, random: Random) {
  await flowing(rig);
  await sleep(between(random, 0, 400));
}

export const GATEWAY_FAULTS = {
  async kills(rig: Rig, random: Random) {
    const { gateway } = rig;
    await runAWhile(rig, random);
    await kill(rig);
    if (random() < 0.15) {
      // One more, while it recovers from the last.
      gateway.process = launch(["run", "--config", gateway.configPath], { cwd: gateway.folder.path });
      await sleep(between(random, 30, 300));
      await kill(rig);
    }
    await gateway.start();
  },

  async "power-cuts"(rig: Rig, random: Random) {
    await runAWhile(rig, random);
    await kill(rig, () => rig.disk.cutPower());
    rig.disk.restorePower();
    await rig.gateway.start();
  },

  async "full-disks"(rig: Rig, random: Random) {
    const { disk, gateway } = rig;
    if (!disk) return await failCalls(rig, random, "pwrite64", "ENOSPC", 300);
    await runAWhile(rig, random);
    const isRefusing = async () => {
      disk.fill();
      const response = await gateway.admin("/readyz");
      return (await response.text()) && !response.ok;
    };
    // A channel that drains reuses its own pages, and can go on for long on a full disk.
    if (await until("the full disk to stop the gateway", isRefusing, 5000).catch(() => false)) rig.blockingDisks++;
    await sleep(between(random, 100, 1000));
    if (random() < 0.3) {
      await kill(rig);
      await gateway.start();
    }
    disk.free();
    await flowing(rig);
  },

  /** What waits at the stop must be delivered while the disk is still full. */
  async "full-starts"(rig: Rig, random: Random) {
    const { disk, gateway } = rig;
    await runAWhile(rig, random);
    await gateway.stop(random() < 0.7 ? "SIGTERM" : "SIGKILL");
    disk.fill();
    await gateway.start();
    const sinks = async () => Object.values<Record<string, number>>((await gateway.status()).sinks);
    const before = await sinks();
    // A store on the same disk can't take anything, so one sink is enough.
    async function hasDrained() {
      const now = await sinks();
      if (now.some(({ delivered }, at) => delivered >= before[at].accepted)) return true;
      throw new Error(JSON.stringify(now));
    }
    if (rig.hasServer) await until("a sink to drain from the full disk", hasDrained, PATIENCE_MS);
    disk.free();
    await flowing(rig);
  },

  /** One large message is timed, and the next is cut off at some point of that time. */
  async "large-messages"(rig: Rig, random: Random) {
    await flowing(rig);
    const startMs = performance.now();
    await rig.largeSender.post(LARGE_READINGS);
    const tookMs = performance.now() - startMs;
    const sending = rig.largeSender.post(LARGE_READINGS);
    await sleep(random() * tookMs);
    const cutsPower = random() < 0.5 && rig.disk;
    await kill(rig, () => cutsPower && rig.disk.cutPower());
    if (cutsPower) rig.disk.restorePower();
    await sending;
    await rig.gateway.start();
  },

  "failing-fsyncs": (rig: Rig, random: Random) => failCalls(rig, random, "fsync,fdatasync", "EIO", 30),
};

/** These run beside the gateway's faults. */
export const STORE_FAULTS = {
  async "store-restarts"(server: Server, random: Random) {
    await server.stop(random() < 0.5);
    await sleep(between(random, 0, 1000));
    await server.start();
  },

  async "black-holes"({ link }: Server, random: Random) {
    link.blackHole();
    await sleep(between(random, 500, 3500));
    link.heal();
  },

  /** A late commit is still on its way when the gateway tries again on a new connection. */
  async "lost-replies"({ link, commit }: Server, random: Random) {
    let isLost = false;
    void link.loseReply(commit, random() < 0.5 ? 0 : between(random, 100, 600)).then(() => (isLost = true));
    await until("a commit whose reply can be lost", () => isLost, PATIENCE_MS);
  },
};

export type FaultName = keyof typeof GATEWAY_FAULTS | keyof typeof STORE_FAULTS;
