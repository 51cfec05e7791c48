// One run: load, faults in a seeded order, a drain, and the audit of each store.
import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import { freePort, seededRandom } from "../support/basics.ts";
import { TestGateway } from "../support/gateway.ts";
import { provide } from "../support/programs.ts";
import { audit, type Findings } from "./audit.ts";
import { LoopDisk } from "./disk.ts";
import { type FaultName, flowing, GATEWAY_FAULTS, type Rig, STORE_FAULTS } from "./faults.ts";
import { watchMemory } from "./memory-cap.ts";
import { HttpSender, startLoad } from "./senders.ts";
import { STORES, type Store } from "./stores.ts";
import { COMMANDS, type SubscriberFindings, startSubscribers } from "./subscribers.ts";

export interface Plan {
  counts: Partial<Record<FaultName, number>>;
  stores: string[];
  seed: number;
  /** The run makes a folder in it, and removes that. */
  folder: string;
  readingsPerSecond: number;
  /** The run fails if the gateway ever has more resident. */
  memoryCapBytes?: number;
  /** Makes every sink `live-first`, and one table's events urgent. */
  overtaking?: boolean;
  /** Adds persistent subscribers, and commands. */
  hasSubscribers?: boolean;
  /** For the control. */
  unsafeNoSync?: boolean;
  onProgress?(done: number, total: number, acknowledged: number): void;
}

export interface Outcome {
  dealt: Partial<Record<FaultName, number>>;
  /** The faults that this machine, or these stores, can't have, and why. */
  skipped: Partial<Record<FaultName, string>>;
  acknowledged: number;
  /** Undefined without a disk of the run's own, when writes are made to fail instead. */
  blockingDisks: number | undefined;
  /** Undefined where the system does not tell. */
  peakBytes: number | undefined;
  findings: Record<string, Findings>;
  subscribers: Record<string, SubscriberFindings>;
}

/** The image is sparse, and takes only what is written. */
const DISK_BYTES = 4e9;
const URGENT_TABLE = "kind3";
const URGENT_RULES = JSON.stringify({ rules: [{ when: { entityType: URGENT_TABLE }, urgent: true }] });
const DRAIN_MS = 600_000;
const EAGER = { batch: { timeout: "50ms" }, retry: { intervals: ["50ms", "250ms"] }, timeout: "2s" };

function obstacles(disk: LoopDisk | string, strace: string | undefined, hasServer: boolean) {
  const noDisk = typeof disk === "string" ? disk : undefined;
  const noStrace = strace ? undefined : "strace is missing";
  const noServer = hasServer ? undefined : "no store is across a link";
  return {
    "power-cuts": noDisk,
    "full-starts": noDisk,
    "full-disks": noDisk && noStrace && `${noDisk}, and ${noStrace}`,
    "failing-fsyncs": noStrace,
    ...Object.fromEntries(Object.keys(STORE_FAULTS).map((name) => [name, noServer])),
  };
}

function shuffled<T>(items: T[], random: () => number) {
  const keyed = items.map((item) => ({ item, key: random() }));
  return keyed.sort((a, b) => a.key - b.key).map(({ item }) => item);
}

const totalAcknowledged = ({ senders, largeSender }: Rig) =>
  senders.reduce((sum, { acknowledged }) => sum + acknowledged, largeSender.acknowledged);

async function deal(names: FaultName[], rig: Rig, servers: Store["server"][], { seed, onProgress }: Plan) {
  let storeFault = Promise.resolve();
  try {
    for (const [index, name] of shuffled(names, seededRandom(seed)).entries()) {
      const random = seededRandom(seed * 100_003 + index);
      const failed = (error: Error) => {
        throw new Error(`fault ${index + 1} (${name}): ${error.message}`, { cause: error });
      };
      if (name in STORE_FAULTS) {
        await storeFault;
        storeFault = STORE_FAULTS[name](servers[Math.floor(random() * servers.length)], random).catch(failed);
        storeFault.catch(() => {});
      } else {
        await GATEWAY_FAULTS[name](rig, random).catch(failed);
      }
      onProgress?.(index + 1, names.length, totalAcknowledged(rig));
    }
  } catch (error) {
    await storeFault.catch(() => {});
    throw error;
  }
  await storeFault;
}

export async function torture(plan: Plan): Promise<Outcome> {
  await using cleanUp = new AsyncDisposableStack();
  mkdirSync(plan.folder, { recursive: true });
  const folder = mkdtempSync(join(plan.folder, "cygnet-torture-"));
  cleanUp.defer(() => rmSync(folder, { recursive: true, force: true }));
  const wantsDisk = ["power-cuts", "full-disks", "full-starts"].some((name) => plan.counts[name] > 0);
  const diskOrReason = wantsDisk ? LoopDisk.create(folder, DISK_BYTES) : "not needed";
  const disk = typeof diskOrReason === "string" ? undefined : cleanUp.use(diskOrReason);
  const dataFolder = disk?.path ?? folder;
  const stores = new Map<string, Store>();
  for (const name of plan.stores) stores.set(name, cleanUp.use(await STORES[name](dataFolder)));
  const servers = [...stores.values()].flatMap(({ server }) => server ?? []);
  const strace = provide({ program: "strace", debian: ["strace"], conda: ["strace"] });

  const blocked = obstacles(diskOrReason, strace, servers.length > 0);
  const wanted = Object.entries(plan.counts).filter(([, count]) => count > 0);
  const dealt = wanted.filter(([name]) => !blocked[name]);
  const skipped = wanted.filter(([name]) => blocked[name]).map(([name]) => [name, blocked[name]]);

  const [mqttPort, httpPort] = [await freePort(), await freePort()];
  const order = plan.overtaking ? "live-first" : undefined;
  const config = {
    rules: order && "rules.json",
    channel: { path: join(dataFolder, "channel.db"), unsafeNoSync: plan.unsafeNoSync },
    sources: {
      devices: { type: "mqtt-listener", port: mqttPort, inputs: [{ match: "site/{entityType}/{entityId}" }] },
      web: { type: "http", port: httpPort },
    },
    sinks: Object.fromEntries([...stores].map(([name, { sink }]) => [name, { ...sink, ...EAGER, order }])),
  };
  const gateway = await TestGateway.start({ ...config, commands: COMMANDS }, { "rules.json": URGENT_RULES });
  cleanUp.use(gateway);
  // An interrupted run skips the stack. The disk has its own handler, which runs before this one.
  const abandon = () => {
    gateway.process?.child.kill("SIGKILL");
    for (const path of [gateway.folder.path, folder]) rmSync(path, { recursive: true, force: true });
  };
  process.once("exit", abandon);
  cleanUp.defer(() => void process.off("exit", abandon));
  const readers = plan.hasSubscribers ? cleanUp.use(await startSubscribers(gateway, mqttPort)) : undefined;
  let subscribers = {};
  const load = cleanUp.use(startLoad(mqttPort, httpPort, plan.readingsPerSecond));
  const largeSender = new HttpSender("http-large", httpPort);
  const memory = cleanUp.use(watchMemory(gateway, plan.memoryCapBytes));
  const rig = {
    gateway,
    senders: load.senders,
    largeSender,
    disk,
    strace,
    hasServer: servers.length > 0,
    blockingDisks: 0,
  };
  try {
    await deal(
      dealt.flatMap(([name, count]) => Array(count).fill(name)),
      rig,
      servers,
      plan,
    );
    await flowing(rig);
    load.stop();
    for (const name of stores.keys()) await gateway.drained(name, DRAIN_MS);
    if (readers) subscribers = await readers.audit(load.senders);
    memory.check();
    await gateway.stop();
  } catch (error) {
    throw new Error(
      `${memory.excess() ?? error.message}\nThe gateway's last log:\n${gateway.log.replace(/^.* commands: .*\n/gm, "").slice(-4000)}`,
      {
        cause: error,
      },
    );
  }

  const findings = {};
  const streamsOf = (table: string) => (order && table !== URGENT_TABLE ? 2 : 1);
  for (const [name, store] of stores) findings[name] = await audit([...load.senders, largeSender], store, streamsOf);
  const acknowledged = totalAcknowledged(rig);
  return {
    dealt: Object.fromEntries(dealt),
    skipped: Object.fromEntries(skipped),
    acknowledged,
    blockingDisks: disk && rig.blockingDisks,
    peakBytes: memory.peakBytes(),
    findings,
    subscribers,
  };
}

/** Power cuts alone, with syncing off. Unless this loses events, the power cuts of a run prove nothing. */
export function control(plan: Plan) {
  return torture({
    ...plan,
    counts: { "power-cuts": 3 },
    unsafeNoSync: true,
    hasSubscribers: false,
    onProgress: undefined,
  });
}
