// Writes the archives and Debian packages for each architecture, and their checksums, to dist/release.
import { cpSync, rmSync } from "node:fs";
import { resolve } from "node:path";
import { $ } from "bun";
import { VERSION } from "../src/base/version.ts";
import { packDebian } from "./debian.ts";

const root = resolve(import.meta.dir, "..");
const folder = `${root}/dist/release`;
const missing = ["xz", "dpkg-deb"].filter((program) => !Bun.which(program));
if (missing.length > 0) {
  console.error(`a release needs ${missing.join(" and ")}: install the packages xz-utils and dpkg`);
  process.exit(2);
}
rmSync(folder, { recursive: true, force: true });

/** The filter rewrites jumps so that they compress better. That for arm64 is too new for many devices to unpack. */
const XZ = { x64: "xz --x86 --lzma2=preset=9", arm64: "xz -9" };

async function pack(arch: keyof typeof XZ, libc: "glibc" | "musl"): Promise<string[]> {
  const name = `cygnet-${VERSION}-linux-${arch}${libc === "musl" ? "-musl" : ""}`;
  const binary = `${folder}/${name}/cygnet`;
  await $`${process.execPath} ${root}/scripts/build.ts --arch ${arch} --libc ${libc} --out ${binary}`;
  for (const path of ["README.md", "docs", "routing"]) {
    cpSync(`${root}/${path}`, `${folder}/${name}/${path}`, { recursive: true });
  }
  const compressors = { xz: XZ[arch], ...(libc === "glibc" && { gz: "gzip -9" }) };
  const files: string[] = [];
  for (const [ending, compressor] of Object.entries(compressors)) {
    files.push(`${name}.tar.${ending}`);
    await $`tar --owner=0 --group=0 --numeric-owner --sort=name -I ${compressor} -cf ${files.at(-1)} ${name}`.cwd(
      folder,
    );
  }
  if (libc === "glibc") files.push(await packDebian(binary, arch, folder));
  rmSync(`${folder}/${name}`, { recursive: true });
  return files;
}

const checksums: string[] = [];
for (const libc of ["glibc", "musl"] as const) {
  for (const file of (await Promise.all([pack("x64", libc), pack("arm64", libc)])).flat()) {
    checksums.push(`${Bun.SHA256.hash(await Bun.file(`${folder}/${file}`).bytes(), "hex")}  ${file}\n`);
  }
}
await Bun.write(`${folder}/SHA256SUMS`, checksums.join(""));
console.log(checksums.join("").trim());
