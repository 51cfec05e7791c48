import { spawnSync } from "node:child_process";
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { cacheFolder, installDebian, installing } from "./programs.ts";

const succeeds = (program: string, ...args: string[]) =>
  spawnSync(program, args, { stdio: ["ignore", "ignore", "inherit"], timeout: 900_000 }).status === 0;

/** The interpreter of a virtual environment with these packages. `debian` is installed if they fail without it. */
export function providePython(name: string, packages: string[], { debian = ["python3-venv"], check = "" } = {}) {
  const environment = join(cacheFolder, name);
  const [python, done] = [join(environment, "bin/python"), join(environment, "installed")];
  const attempt = () =>
    succeeds("python3", "-m", "venv", environment) &&
    succeeds(python, "-m", "pip", "install", "-q", ...packages) &&
    succeeds(python, "-c", check);
  return installing(() => {
    if (!existsSync(done) && !attempt() && !(installDebian(debian) && attempt())) return undefined;
    writeFileSync(done, "");
    return python;
  });
}
