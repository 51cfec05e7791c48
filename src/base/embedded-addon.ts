// Only the compiled binary uses this file: scripts/build.ts puts it in place of libsql's own loader.
import { dlopen } from "bun:ffi";
import { mkdirSync, readFileSync, renameSync, statSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { openDescriptors } from "./descriptors.ts";

const NAME = "cygnet-libsql";
const MFD_CLOEXEC = 1;

/** It is stored compressed, since the pages that it is copied from stay resident. */
const bytesOf = (embeddedPath: string) => Bun.zstdDecompressSync(readFileSync(embeddedPath));

/** Loads a native addon that is stored in the binary. From memory it needs no writable, executable folder. */
export function loadEmbeddedAddon(embeddedPath: string, size: number): unknown {
  const module = { exports: {} };
  try {
    process.dlopen(module, memoryFileOfAnotherThread(size) ?? createMemoryFile(embeddedPath));
  } catch {
    // Hardened kernels can forbid running a memory file, and a chroot may lack /proc.
    process.dlopen(module, unpack(embeddedPath));
  }
  return module.exports;
}

function memoryFileOfAnotherThread(size: number): string | undefined {
  // A memory file is never closed, so it is still there for the `statSync`.
  const ours = openDescriptors().filter(({ target }) => target.startsWith(`/memfd:${NAME}`));
  return ours.find(({ path }) => statSync(path).size === size)?.path;
}

function createMemoryFile(embeddedPath: string): string {
  const libc = dlopen("libc.so.6", { memfd_create: { args: ["ptr", "u32"], returns: "i32" } });
  const descriptor = libc.symbols.memfd_create(Buffer.from(`${NAME}\0`), MFD_CLOEXEC);
  writeFileSync(descriptor, bytesOf(embeddedPath));
  return `/proc/self/fd/${descriptor}`;
}

function unpack(embeddedPath: string): string {
  const folder = resolve(process.env.CYGNET_LIB_DIR ?? "data/lib");
  const path = `${folder}/${NAME}.node`;
  const temporary = `${path}.${crypto.randomUUID()}`;
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  writeFileSync(temporary, bytesOf(embeddedPath), { mode: 0o700 });
  renameSync(temporary, path);
  return path;
}
