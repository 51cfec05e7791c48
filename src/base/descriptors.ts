import { readdirSync, readFileSync, readlinkSync } from "node:fs";

export interface Descriptor {
  number: number;
  path: string;
  /** What it has open: a file's path, or a name such as `pipe:[7]`. */
  target: string;
}

/** This process's open descriptors, from Linux's /proc. */
export function openDescriptors(): Descriptor[] {
  return readdirSync("/proc/self/fd").flatMap((name) => {
    const path = `/proc/self/fd/${name}`;
    try {
      return { number: Number(name), path, target: readlinkSync(path) };
    } catch {
      return []; // Closed since, as the listing's own always is.
    }
  });
}

/** How many this process may have open. Both runtimes raise the limit as far as they may when they start. */
export function descriptorLimit(): number {
  try {
    return Number(/^Max open files +(\d+)/m.exec(readFileSync("/proc/self/limits", "utf8"))?.[1] ?? Infinity);
  } catch {
    return Infinity;
  }
}

/** Deno accepts all the connections that wait before any can be closed, and stops for good if descriptors run out. */
export const acceptsInBursts = typeof Bun === "undefined";
