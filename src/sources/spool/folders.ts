import { mkdir, realpath } from "node:fs/promises";
import { join, resolve } from "node:path";
import { errorText } from "../../base/errors.ts";
import type { SpoolOptions } from "./options.ts";

export interface Folders {
  spool: string;
  done: string | undefined;
  failed: string;
  /** For finished files that would be deleted, but whose last line may have been cut off. */
  kept: string;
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
  return { spool, done, failed, kept: join(spool, ".kept") };
}
