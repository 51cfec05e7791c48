// A serial port as a plain file, set up by stty. The usual library for this is a native addon, which the binary can't hold.
import { execFile } from "node:child_process";
import { once } from "node:events";
import { closeSync, constants, openSync, readSync, realpathSync, statSync, writeSync } from "node:fs";
import { createServer } from "node:net";
import { promisify } from "node:util";
import { fileProblem } from "../../base/document/document.ts";
import { errorCode } from "../../base/errors.ts";
import type { Line, LineListener } from "./line.ts";
import type { SerialSettings } from "./url.ts";

/** A blocking read could not be cancelled, so the port is looked at on a timer: often while a reply is due, else seldom. */
const BUSY_LOOK_MS = 4;
const IDLE_LOOK_MS = 50;
const BUSY_FOR_MS = 300;
/** A start bit, eight of data, and parity and stop bits. */
const BITS_A_BYTE = 11;

const PARITY_FLAGS = { none: ["-parenb"], even: ["parenb", "-parodd"], odd: ["parenb", "parodd"] };

async function configure(device: string, { baud, parity, stopBits }: SerialSettings, signal: AbortSignal) {
  // A pseudo-terminal, as a virtual serial port is, has no parity and refuses to be given one.
  const parityFlags = PARITY_FLAGS[device.startsWith("/dev/pts/") ? "none" : parity];
  const flags = [`${baud}`, "raw", "-echo", "-iexten", "cs8", "clocal", "cread", "-crtscts", ...parityFlags];
  await promisify(execFile)("stty", ["-F", device, ...flags, stopBits === 2 ? "cstopb" : "-cstopb"], { signal }).catch(
    (error: Error & { stderr?: string }) => {
      throw new Error(errorCode(error) === "ENOENT" ? 'the program "stty" is missing' : error.stderr || error.message);
    },
  );
}

/** Two readers of one port would take each other's replies. An abstract socket is a lock that ends with its process. */
async function lock(device: string) {
  const { dev, rdev } = statSync(device);
  const server = createServer((socket) => socket.destroy());
  await once(server.listen(`\0cygnet-serial-${dev}-${rdev}`), "listening").catch((error: unknown) => {
    throw errorCode(error) === "EADDRINUSE" ? new Error("another cygnet, or another source, is using it") : error;
  });
  return server;
}

function serve(descriptor: number, baud: number, listener: LineListener, release: () => void): Line {
  const buffer = Buffer.alloc(4096);
  let timer: ReturnType<typeof setTimeout> | undefined;
  let busyUntilMs = 0;

  function lookSoon(): void {
    clearTimeout(timer);
    timer = setTimeout(look, performance.now() < busyUntilMs ? BUSY_LOOK_MS : IDLE_LOOK_MS);
  }

  function look(): void {
    lookSoon();
    try {
      const count = readSync(descriptor, buffer, 0, buffer.length, null);
      if (count === 0) throw new Error("it was unplugged");
      listener.onBytes(Buffer.from(buffer.subarray(0, count)));
    } catch (error) {
      if (errorCode(error) !== "EAGAIN") listener.onEnd(new Error(`the serial port failed: ${fileProblem(error)}`));
    }
  }

  lookSoon();
  return {
    byteMs: (1000 * BITS_A_BYTE) / baud,
    write(frame) {
      writeSync(descriptor, frame);
      busyUntilMs = performance.now() + BUSY_FOR_MS;
      lookSoon();
    },
    close() {
      clearTimeout(timer);
      release();
    },
  };
}

/** What lies in the port already was meant for an earlier reader. */
function discardUnread(descriptor: number): void {
  try {
    readSync(descriptor, Buffer.alloc(4096), 0, 4096, null);
  } catch (error) {
    if (errorCode(error) !== "EAGAIN") throw error;
  }
}

export async function openSerial(settings: SerialSettings, listener: LineListener, signal: AbortSignal): Promise<Line> {
  const undo: (() => unknown)[] = [];
  const release = () => {
    for (const step of undo.splice(0).reverse()) step();
  };
  try {
    const device = realpathSync(settings.path);
    if (!statSync(device).isCharacterDevice()) throw new Error("it is not a serial port");
    const held = await lock(device);
    undo.push(() => held.close());
    const descriptor = openSync(device, constants.O_RDWR | constants.O_NOCTTY | constants.O_NONBLOCK);
    undo.push(() => closeSync(descriptor));
    await configure(device, settings, signal);
    signal.throwIfAborted();
    discardUnread(descriptor);
    return serve(descriptor, settings.baud, listener, release);
  } catch (error) {
    release();
    const hint = errorCode(error) === "EACCES" ? ': add the user to the port\'s group, usually "dialout"' : "";
    throw new Error(`cannot open ${settings.path}: ${fileProblem(error).trim()}${hint}`);
  }
}
