// Makes a Debian package of a binary, with the service, its user and a configuration.
import { cpSync, mkdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { $ } from "bun";
import manifest from "../package.json";

const root = resolve(import.meta.dir, "..");
const CONFIG = "/etc/cygnet/cygnet.json";
const BINARY = "/usr/bin/cygnet";

/** Gives the package's name in `folder`. */
export async function packDebian(binary: string, arch: string, folder: string): Promise<string> {
  const architecture = arch === "x64" ? "amd64" : arch;
  const name = `cygnet_${manifest.version}_${architecture}.deb`;
  const tree = `${folder}/${name}.tree`;
  cpSync(`${root}/packaging/debian`, `${tree}/DEBIAN`, { recursive: true });
  cpSync(`${root}/packaging/cygnet.json`, tree + CONFIG);
  cpSync(binary, tree + BINARY);
  for (const path of ["README.md", "docs", "routing"]) {
    cpSync(`${root}/${path}`, `${tree}/usr/share/doc/cygnet/${path}`, { recursive: true });
  }
  const unit =
    await $`${process.execPath} ${root}/src/main.ts service --config ${tree + CONFIG} --binary ${BINARY}`.text();
  mkdirSync(`${tree}/lib/systemd/system`, { recursive: true });
  // The lines before [Unit] tell how to install it by hand.
  writeFileSync(`${tree}/lib/systemd/system/cygnet.service`, unit.slice(unit.indexOf("[Unit]")).replaceAll(tree, ""));
  writeFileSync(`${tree}/DEBIAN/conffiles`, `${CONFIG}\n`);
  const control = {
    Package: "cygnet",
    Version: manifest.version,
    Architecture: architecture,
    Maintainer: "The cygnet project",
    Section: "net",
    Priority: "optional",
    "Installed-Size": Math.ceil(statSync(binary).size / 1024),
    Depends: "libc6 (>= 2.26), libgcc-s1 | libgcc1, passwd",
    Description: manifest.description,
  };
  writeFileSync(
    `${tree}/DEBIAN/control`,
    Object.entries(control)
      .map(([key, value]) => `${key}: ${value}\n`)
      .join(""),
  );
  await $`chmod -R u=rwX,go=rX ${tree} && dpkg-deb --root-owner-group -Zxz -z9 --build ${tree} ${folder}/${name}`.quiet();
  rmSync(tree, { recursive: true });
  return name;
}
