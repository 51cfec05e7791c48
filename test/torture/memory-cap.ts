// Kills the gateway once it has had more resident than a cap, as the kernel of a small device would.
import { readFileSync } from "node:fs";
import type { TestGateway } from "../support/gateway.ts";

/** The kernel keeps the high-water mark, so no peak between two looks is missed. */
export function peakResidentBytes(gateway: TestGateway) {
  try {
    return Number(/^VmHWM:\s*(\d+)/m.exec(readFileSync(`/proc/${gateway.process.child.pid}/status`, "utf8"))[1]) * 1024;
  } catch {
    return undefined;
  }
}

export function watchMemory(gateway: TestGateway, capBytes = Number.POSITIVE_INFINITY) {
  let peak: number | undefined;
  const excess = () =>
    peak > capBytes ? `the gateway had ${peak} bytes resident, and the cap is ${capBytes}` : undefined;
  function look() {
    const bytes = peakResidentBytes(gateway);
    if (bytes !== undefined) peak = Math.max(peak ?? 0, bytes);
    if (bytes > capBytes) gateway.process.child.kill("SIGKILL");
  }
  const timer = setInterval(look, 20);
  return {
    peakBytes: () => peak,
    excess,
    check() {
      look();
      if (excess()) throw new Error(excess());
    },
    [Symbol.dispose]: () => clearInterval(timer),
  };
}
