import { readdirSync, readlinkSync } from "node:fs";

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
