// The folders of the local sinks.
import { access, constants, type FileHandle, mkdir, open } from "node:fs/promises";
import { dirname } from "node:path";
import { errorCode } from "../base/errors.ts";

export async function withFile<T>(path: string, flags: string, use: (file: FileHandle) => Promise<T>): Promise<T> {
  const file = await open(path, flags);
  try {
    return await use(file);
  } finally {
    await file.close();
  }
}

/** A new name lasts only once the folder that holds it is synced. */
export const syncFolder = (path: string) => withFile(path, "r", (folder) => folder.sync());

export async function makeFolder(path: string): Promise<void> {
  const first = await mkdir(path, { recursive: true });
  for (let made = path; first !== undefined && made.length >= first.length; made = dirname(made)) {
    await syncFolder(dirname(made));
  }
}

/** Throws unless the folder, or the nearest one above it that exists, can be written. */
export async function checkWritable(folder: string): Promise<void> {
  try {
    await access(`${folder}/.`, constants.W_OK | constants.X_OK);
  } catch (error) {
    if (errorCode(error) !== "ENOENT" || folder === dirname(folder)) throw error;
    await checkWritable(dirname(folder));
  }
}
