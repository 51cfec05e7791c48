import { statSync } from "node:fs";

/** Changes when the file is written or replaced, or a link to it is turned elsewhere. */
export function fileVersion(path: string): string {
  try {
    const { mtimeMs, ctimeMs, size, ino } = statSync(path);
    return `${mtimeMs} ${ctimeMs} ${size} ${ino}`;
  } catch {
    return "missing";
  }
}
