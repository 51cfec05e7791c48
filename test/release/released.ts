// The latest release, built from the git history, for the tests that hold today's code to what it promised.
import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { cacheFolder, installing, root } from "../support/programs.ts";

const COMMIT = "909914b";

/** Its source, with its own dependencies. */
export const releasedFolder = join(cacheFolder, `release-${COMMIT}`);
export const releasedBinary = join(releasedFolder, "dist/cygnet");

const isInHistory = spawnSync("git", ["cat-file", "-e", `${COMMIT}^{commit}`], { cwd: root }).status === 0;

/** A test's `skip` option. */
export const withoutRelease = isInHistory ? false : `needs commit ${COMMIT} in the git history`;

if (withoutRelease) console.warn(`skipping the tests of the release: each ${withoutRelease}`);
else installing(() => existsSync(releasedBinary) || build());

function build() {
  rmSync(releasedFolder, { recursive: true, force: true });
  mkdirSync(releasedFolder, { recursive: true });
  const input = execFileSync("git", ["archive", COMMIT], { cwd: root, maxBuffer: 100e6 });
  execFileSync("tar", ["x"], { cwd: releasedFolder, input });
  execFileSync("npm", ["run", "build"], { cwd: releasedFolder, stdio: "pipe" });
}
