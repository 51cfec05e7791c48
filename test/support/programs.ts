// Finds or installs the servers that tests run against.
import { spawnSync } from "node:child_process";
import { accessSync, constants, globSync, mkdirSync } from "node:fs";
import { delimiter, join } from "node:path";
import { fileURLToPath } from "node:url";
import Database from "libsql";

export const root = fileURLToPath(new URL("../..", import.meta.url));
export const cacheFolder = process.env.CYGNET_TEST_CACHE ?? join(root, ".cache");
export const isRoot = process.getuid?.() === 0;

export interface Wanted {
  /** The file to look for. */
  program: string;
  /** Where packages put it, if not on PATH. Globs are allowed. */
  folders?: string[];
  /** Passes over the machine's own, for a program whose version matters. */
  isOnlyFromConda?: boolean;
  debian?: string[];
  conda?: string[];
}

function isExecutable(path: string) {
  try {
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}

const condaPrefix = (program: string) => join(cacheFolder, "conda", program);

function locate({ program, folders = [], isOnlyFromConda }: Wanted) {
  const onPath = (process.env.PATH ?? "").split(delimiter);
  const installed = ["bin", "sbin"].map((folder) => join(condaPrefix(program), folder));
  const own = isOnlyFromConda ? [] : [...onPath, "/usr/sbin", ...folders.flatMap((folder) => globSync(folder))];
  return [...own, ...installed].map((folder) => join(folder, program)).find(isExecutable);
}

function run(command: string, ...args: string[]) {
  const env = { ...process.env, DEBIAN_FRONTEND: "noninteractive" };
  return spawnSync(command, args, { env, stdio: ["ignore", "ignore", "inherit"], timeout: 900_000 }).status === 0;
}

let isInstalling = false;

/** Test files run side by side, and one of them installs at a time. SQLite's lock ends with its process. */
export function installing<T>(work: () => T): T {
  if (isInstalling) return work();
  mkdirSync(cacheFolder, { recursive: true });
  const lock = new Database(join(cacheFolder, "installing.lock"));
  lock.exec("PRAGMA busy_timeout = 1800000; BEGIN EXCLUSIVE");
  isInstalling = true;
  try {
    return work();
  } finally {
    isInstalling = false;
    lock.exec("ROLLBACK");
    lock.close();
  }
}

export function installDebian(packages: string[]) {
  const apt = (...args: string[]) => run("apt-get", "-qq", "-o", "DPkg::Lock::Timeout=300", ...args);
  return isRoot && installing(() => apt("update") && apt("install", "-y", "--no-install-recommends", ...packages));
}

/** The program's path: from PATH, else from Debian's packages when root, else from conda-forge. */
export function provide(wanted: Wanted): string | undefined {
  // Even the looking waits its turn, since a package that is half unpacked can already be found.
  return installing(() => {
    if (!locate(wanted) && wanted.debian) installDebian(wanted.debian);
    if (!locate(wanted) && wanted.conda) {
      const args = [
        "create",
        "-q",
        "-y",
        "-p",
        condaPrefix(wanted.program),
        "--override-channels",
        "-c",
        "conda-forge",
      ];
      ["micromamba", "mamba", "conda"].some((tool) => run(tool, ...args, ...wanted.conda));
    }
    return locate(wanted);
  });
}

/** A test's `skip` option. What can't be had is a named skip on a user's machine, and a failure in CI. */
export function skipWithout(name: string, found: unknown): string | false {
  if (found) return false;
  if (process.env.CI) throw new Error(`${name} is needed in CI, and could not be found or installed`);
  console.warn(`skipping the tests that need ${name}: it could not be found or installed`);
  return `needs ${name}`;
}
