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

/** Never for an open database: closing any descriptor of a file drops the process's locks on it. */
export function withFile(path: string, flags: string, work: (descriptor: number) => void): void {
  const descriptor = openSync(path, flags);
  try {
    work(descriptor);
  } finally {
    closeSync(descriptor);
  }
}

/** Makes a file's content, or the names in a folder, outlast a power cut. */
export const syncPath = (path: string): void => withFile(path, "r", fsyncSync);
