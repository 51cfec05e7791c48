// Runs the load generators, each in a process of its own.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { type Contender, meter } from "./usage.ts";

/** How many different readings a timed load goes through. */
const REPEATED_READINGS = 50_000;
const MOST_AT_ONCE = 1_000_000;
/** A generator that has not ended this long after it should have is stuck. */
const PATIENCE_SECONDS = 1800;

/** Resolves once all is acknowledged. `startedAtMs` is when the first message left. */
async function runLoad(script: string, args: number[], seconds = 0) {
  const path = fileURLToPath(new URL(script, import.meta.url));
  const timeout = Math.ceil(seconds + PATIENCE_SECONDS) * 1000;
  const child = spawn(process.execPath, [path, ...args.map(String)], { stdio: ["ignore", "pipe", "inherit"], timeout });
  let startedAtMs: number;
  let output = "";
  child.stdout.on("data", (text) => {
    startedAtMs ??= performance.now();
    output += text;
  });
  const [code] = await once(child, "close");
  if (code !== 0) throw new Error("the load generator failed");
  const result: { sent: number; seconds: number } = JSON.parse(output.split("\n")[1]);
  return { ...result, startedAtMs };
}

export const publish = (port: number, readings: number) => runLoad("../throughput/load.ts", [port, readings]);

/** In steps, since the generator encodes all its packets beforehand. */
export async function publishMany(port: number, readings: number) {
  for (let left = readings; left > 0; left -= MOST_AT_ONCE) await publish(port, Math.min(left, MOST_AT_ONCE));
}

export const publishFor = (port: number, seconds: number, version = 4) =>
  runLoad("../throughput/load.ts", [port, REPEATED_READINGS, seconds, version], seconds);

export const notifyFor = (port: number, seconds: number, connections: number) =>
  runLoad("notifier.ts", [port, connections, seconds], seconds);

export const warmUpSeconds = (seconds: number) => Math.min(1.5, seconds);

/** Gives the acknowledgements a second after a warm-up, and how many were sent in all. */
export async function acknowledgementRate(contender: Contender & { port: number }, seconds: number, send = publishFor) {
  const warmUp = await send(contender.port, warmUpSeconds(seconds));
  const finish = meter(contender);
  const load = await send(contender.port, seconds);
  return { run: finish(load.sent, load.seconds), sent: warmUp.sent + load.sent };
}
