import { closeSync, fchmodSync, fsyncSync, openSync, writeFileSync } from "node:fs";

export function writeSynced(path: string, text: string, mode?: number): void {
  const file = openSync(path, "w", mode);
  try {
    // The gateway's umask would narrow it.
    if (mode !== undefined) fchmodSync(file, mode & 0o777);
    writeFileSync(file, text);
    fsyncSync(file);
  } finally {
    closeSync(file);
  }
}
