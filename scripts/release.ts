// Writes an archive for each architecture, and their checksums, to dist/release.
import { cpSync, rmSync } from "node:fs";
import { resolve } from "node:path";
import { $ } from "bun";
import { VERSION } from "../src/base/version.ts";

const root = resolve(import.meta.dir, "..");
const folder = `${root}/dist/release`;
rmSync(folder, { recursive: true, force: true });

const checksums: string[] = [];
for (const arch of ["x64", "arm64"]) {
  const name = `cygnet-${VERSION}-linux-${arch}`;
  await $`${process.execPath} ${root}/scripts/build.ts --arch ${arch} --out ${folder}/${name}/cygnet`;
  for (const path of ["README.md", "docs", "routing"])
    cpSync(`${root}/${path}`, `${folder}/${name}/${path}`, { recursive: true });
  await $`tar --owner=0 --group=0 --numeric-owner --sort=name -czf ${name}.tar.gz ${name}`.cwd(folder);
  rmSync(`${folder}/${name}`, { recursive: true });
  checksums.push(`${Bun.SHA256.hash(await Bun.file(`${folder}/${name}.tar.gz`).bytes(), "hex")}  ${name}.tar.gz\n`);
}
await Bun.write(`${folder}/SHA256SUMS`, checksums.join(""));
console.log(checksums.join("").trim());
