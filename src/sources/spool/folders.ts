// The spool's folders, and the ways a file leaves.
import { constants } from "node:fs";
import { copyFile, lstat, mkdir, open, realpath, rename, unlink, writeFile } from "node:fs/promises";
import { basename, dirname, extname, join, resolve } from "node:path";
import { errorCode, errorText } from "../../errors.ts";
import type { SpoolOptions } from "./options.ts";

const REASON_SUFFIX = ".reason.txt";
/** Leaves room for a stamp and the suffix within the usual 255 bytes. */
const LONGEST_KEPT_NAME_BYTES = 200;

export interface Folders {
  spool: string;
  done: string | undefined;
  failed: string;
}

export async function prepareFolders(options: SpoolOptions, baseFolder: string): Promise<Folders> {
  const spool = resolve(baseFolder, options.path);
  const done = options.donePath === undefined ? undefined : resolve(baseFolder, options.donePath);
  const failed = options.failedPath === undefined ? join(spool, "failed") : resolve(baseFolder, options.failedPath);
  if (done === spool || failed === spool) throw new Error('"donePath" and "failedPath" must differ from "path"');
  await mkdir(spool, { recursive: true }).catch((error) => {
    throw new Error(`cannot make the spool folder "${spool}": ${errorText(error)}`);
  });
  const [real, base] = await Promise.all([realpath(spool), realpath(baseFolder)]);
  if (base === real || (options.subfolders && base.startsWith(join(real, "/")))) {
    throw new Error(`the spool folder "${spool}" holds the configuration, which would be consumed: give it its own`);
  }
  return { spool, done, failed };
}

export async function orAbsent<T>(operation: Promise<T>): Promise<T | undefined> {
  try {
    return await operation;
  } catch (error) {
    if (errorCode(error) === "ENOENT" || errorCode(error) === "ENOTDIR") return undefined;
    throw error;
  }
}

/** Makes a file's content, or the names in a folder, outlast a power cut. */
export async function syncPath(path: string): Promise<void> {
  const handle = await orAbsent(open(path, "r"));
  try {
    await handle?.sync();
  } catch (error) {
    // Some network filesystems can't sync a folder.
    if (errorCode(error) !== "EINVAL" && errorCode(error) !== "ENOTSUP") throw error;
  } finally {
    await handle?.close();
  }
}

/** The name below `folder`, or if an earlier file has it, that name with the time added. */
async function freePath(folder: string, name: string): Promise<string> {
  const extension = extname(name).slice(0, 12);
  const isLong = Buffer.byteLength(basename(name)) > LONGEST_KEPT_NAME_BYTES;
  const stem = [...basename(name, extension)].slice(0, isLong ? LONGEST_KEPT_NAME_BYTES / 5 : undefined).join("");
  const stamp = new Date().toISOString().replace(/[-:.]/g, "");
  for (let attempt = 0; ; attempt++) {
    const suffix = attempt === 0 ? "" : `.${stamp}${attempt === 1 ? "" : `-${attempt}`}`;
    const path = join(folder, dirname(name), `${stem}${suffix}${extension}`);
    if (!(await orAbsent(lstat(path)))) return path;
  }
}

/** Never overwrites. Gives the new path. A `reason` goes in a text file beside it. */
export async function moveInto(folder: string, path: string, name: string, reason?: string): Promise<string> {
  const target = await freePath(folder, name);
  await mkdir(dirname(target), { recursive: true });
  try {
    await rename(path, target);
  } catch (error) {
    if (errorCode(error) !== "EXDEV") throw error;
    await copyAcross(path, target);
  }
  if (reason !== undefined) await writeFile(target + REASON_SUFFIX, `${reason}\n`);
  return target;
}

async function copyAcross(path: string, target: string): Promise<void> {
  try {
    await copyFile(path, target, constants.COPYFILE_EXCL);
    await syncPath(target);
    await syncPath(dirname(target));
    await unlink(path);
  } catch (error) {
    // The move is tried again later, and must not leave a copy each time.
    if (errorCode(error) !== "EEXIST" && (await orAbsent(lstat(path)))) await orAbsent(unlink(target));
    throw error;
  }
}
