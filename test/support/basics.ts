import { chmodSync, mkdtempSync, rmSync } from "node:fs";
import { connect, createServer, type Server } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

/** A new folder that servers running as other users can enter. Use it with `using`, or call `remove`. */
export function scratchFolder() {
  const path = mkdtempSync(join(tmpdir(), "cygnet-"));
  chmodSync(path, 0o755);
  const remove = () => rmSync(path, { recursive: true, force: true });
  return { path, remove, [Symbol.dispose]: remove };
}

// Below the range that the kernel gives to outgoing connections, so a port stays free while its server restarts.
const FIRST_PORT = 12_000;
const BLOCKS = 200;
const PORTS_A_BLOCK = 100;

const ownPorts: number[] = [];

function listenOn(port: number): Promise<Server | undefined> {
  return new Promise((resolve) => {
    const server = createServer().once("error", () => resolve(undefined));
    server.listen({ port, host: "127.0.0.1", exclusive: true }, () => resolve(server));
  });
}

/** Test files run side by side. Each owns a block of ports for as long as it listens on the first of them. */
async function claimBlock() {
  const first = FIRST_PORT + PORTS_A_BLOCK * Math.floor(Math.random() * BLOCKS);
  if (!(await listenOn(first))?.unref()) return;
  for (let port = first + 1; port < first + PORTS_A_BLOCK; port++) ownPorts.push(port);
}

/** Never gives a port twice, nor one that another test process may be given. */
export async function freePort(): Promise<number> {
  for (let attempt = 0; attempt < 1000; attempt++) {
    const port = ownPorts.shift();
    if (port === undefined) await claimBlock();
    const server = port && (await listenOn(port));
    if (server) return await new Promise((resolve) => server.close(() => resolve(port)));
  }
  throw new Error("found no free port");
}

export function isListening(port: number): Promise<boolean> {
  return new Promise((resolve) => {
    const socket = connect(port, "127.0.0.1").once("error", () => resolve(false));
    socket.once("connect", () => {
      socket.destroy();
      resolve(true);
    });
  });
}

/** Polls until `probe` gives something truthy, and returns that. A throw counts as "not yet". */
export async function until<T>(what: string, probe: () => T | Promise<T>, timeoutMs = 30_000): Promise<T> {
  const deadline = performance.now() + timeoutMs;
  let cause: unknown;
  while (performance.now() < deadline) {
    try {
      const result = await probe();
      if (result) return result;
    } catch (error) {
      cause = error;
    }
    await sleep(25);
  }
  throw new Error(`gave up waiting for ${what}${cause ? `: ${cause}` : ""}`, { cause });
}

/** Numbers from 0 up to 1 that the seed decides. */
export function seededRandom(seed: number) {
  let counter = Math.imul(seed + 1, 0x2c1b3c6d);
  return () => {
    counter = (counter + 0x9e3779b9) | 0;
    let mixed = Math.imul(counter ^ (counter >>> 16), 0x21f0aaad);
    mixed = Math.imul(mixed ^ (mixed >>> 15), 0x735a2d97);
    return ((mixed ^ (mixed >>> 15)) >>> 0) / 2 ** 32;
  };
}
