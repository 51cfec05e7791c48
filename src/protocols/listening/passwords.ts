// Checks passwords and tokens against the configuration's, which are plain or scrypt hashes.

import { createHash, randomBytes, scrypt, timingSafeEqual } from "node:crypto";
import { BoundedCache } from "../../base/cache.ts";
import { Mutex } from "../../base/mutex.ts";

const PREFIX = "$scrypt$";
const HASH = /^\$scrypt\$ln=(\d\d?),r=(\d\d?),p=([1-9]|1[0-6])\$([A-Za-z0-9+/]{11,86})\$([A-Za-z0-9+/]{22,86})$/;
/** 16 MiB, which a small device can spare. */
const USUAL_COST = { N: 2 ** 14, r: 8, p: 1 };
const MOST_MEMORY_BYTES = 128 * 2 ** 20;
const MOST_WAITING = 200;

type Cost = typeof USUAL_COST;

/** Too many logins wait for their hash. */
export class TooManyLogins extends Error {}

export const isHashed = (stored: string) => stored.startsWith(PREFIX);

/** Reads the PHC string format. Gives undefined if it is malformed, or would take too much memory. */
export function parseHash(stored: string): { cost: Cost; salt: Buffer; key: Buffer } | undefined {
  const [, ln, r, p, salt = "", key = ""] = HASH.exec(stored) ?? [];
  const cost = { N: 2 ** Number(ln), r: Number(r), p: Number(p) };
  const isUsable = cost.N > 1 && cost.N < 2 ** (16 * cost.r) && 128 * cost.N * cost.r <= MOST_MEMORY_BYTES;
  return isUsable ? { cost, salt: Buffer.from(salt, "base64"), key: Buffer.from(key, "base64") } : undefined;
}

/** Runs on the runtime's thread pool. */
function derive(secret: string, salt: Buffer, bytes: number, cost: Cost): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const options = { ...cost, maxmem: 2 * MOST_MEMORY_BYTES };
    scrypt(secret, salt, bytes, options, (error, key) => (error ? reject(error) : resolve(key)));
  });
}

export async function hashPassword(password: string): Promise<string> {
  const { N, r, p } = USUAL_COST;
  const salt = randomBytes(16);
  const parts = [salt, await derive(password, salt, 32, USUAL_COST)];
  const encoded = parts.map((bytes) => bytes.toString("base64").replaceAll("=", ""));
  return `${PREFIX}ln=${Math.log2(N)},r=${r},p=${p}$${encoded.join("$")}`;
}

const digestOf = (secret: string) => createHash("sha256").update(secret).digest();

/** For each hash, the digest of the secret that matched it, so that only a first login is slow. */
const proven = new BoundedCache<Buffer>(25e6, 200);
const waiting = new Map<string, Promise<boolean>>();
/** One at a time, so that logins never take more than one core. */
const mutex = new Mutex();

async function verify(given: string, stored: string): Promise<boolean> {
  const hash = parseHash(stored);
  if (!hash || !timingSafeEqual(await derive(given, hash.salt, hash.key.length, hash.cost), hash.key)) return false;
  proven.set(stored, digestOf(given));
  return true;
}

/** True if it is known at once to match. Otherwise `matchesHash` may still say so. */
export function matchesAtOnce(given: string, stored: string | undefined): boolean {
  const wanted = stored === undefined ? undefined : isHashed(stored) ? proven.get(stored) : digestOf(stored);
  return wanted !== undefined && timingSafeEqual(digestOf(given), wanted);
}

/** Rejects with TooManyLogins rather than queue without end. */
export async function matchesHash(given: string, stored: string | undefined): Promise<boolean> {
  if (stored === undefined || !isHashed(stored)) return false;
  const key = stored + digestOf(given).toString("base64");
  let check = waiting.get(key);
  if (!check) {
    if (waiting.size >= MOST_WAITING) throw new TooManyLogins("too many logins wait for their password to be checked");
    check = mutex.run(() => verify(given, stored)).finally(() => waiting.delete(key));
    waiting.set(key, check);
  }
  return await check;
}
