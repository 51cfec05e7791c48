// Finds what would keep a source from starting, while the running ones are still untouched.

import { once } from "node:events";
import { createServer } from "node:net";
import { errorCode, errorText, UsageError } from "../../base/errors.ts";
import { listenersOf } from "../../config/cross-checks.ts";
import type { Config } from "../../config/load.ts";
import { codecFiles, sourceDescriptor } from "../../config/sources.ts";
import { checkCodec } from "../../formats/codec/codec.ts";
import { readIdentity } from "../../protocols/listening/certificates.ts";
import { cannotListen, isSameAddress, type ListenerOptions } from "../../protocols/listening/options.ts";

const listenersIn = (config: Config) =>
  listenersOf(config).map(({ path, options }) => [path.join("."), options] as const);

async function checking(key: string, check: () => unknown): Promise<void> {
  try {
    await check();
  } catch (error) {
    throw new UsageError(`${key}: ${errorText(error)}`);
  }
}

/** Reads the files, such as certificates, that the admin port and the sources name. Rejects with a UsageError. */
export async function checkFiles(config: Config): Promise<void> {
  for (const [key, { tls }] of listenersIn(config)) if (tls) await checking(key, () => readIdentity(tls));
  for (const [name, options] of Object.entries(config.sources)) {
    await checking(`sources.${name}`, () => sourceDescriptor(options).checkFiles?.(options, config.baseFolder));
  }
  for (const path of codecFiles(config.sources)) await checkCodec(path);
}

async function tryToListen(key: string, options: ListenerOptions, mayBeOurs: boolean): Promise<void> {
  const server = createServer((socket) => socket.destroy());
  try {
    await once(server.listen({ host: options.host, port: options.port }), "listening");
    await new Promise((closed) => server.close(closed));
  } catch (error) {
    if (!mayBeOurs || errorCode(error) !== "EADDRINUSE") throw cannotListen(key, options, error);
  }
}

/** Rejects with a UsageError. */
export async function preflight(running: Config, next: Config): Promise<void> {
  await checkFiles(next);
  const held = listenersIn(running).filter(([key]) => key !== "admin");
  for (const [key, options] of listenersIn(next)) {
    if (key === "admin" || held.some(([, other]) => isSameAddress(options, other))) continue;
    const mayBeOurs = held.some(([, other]) => other.port === options.port);
    await checking(key, () => tryToListen(key, options, mayBeOurs));
  }
  for (const [name, options] of Object.entries(next.sources)) {
    await checking(`sources.${name}`, () => sourceDescriptor(options).prepare?.(options, next.baseFolder));
  }
}
