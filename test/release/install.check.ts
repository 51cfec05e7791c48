// Every way of getting cygnet, from a fresh clone of the last commit. It installs from npm, so it is a command of its
// own: `npm run test:release`.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chownSync, cpSync, mkdirSync, readFileSync } from "node:fs";
import { after, test } from "node:test";
import { VERSION } from "../../src/base/version.ts";
import { scratchFolder, until } from "../support/basics.ts";
import { isRoot, provide, root, skipWithout } from "../support/programs.ts";
import { doesTheMainJob } from "./main-job.ts";

const scratch = scratchFolder();
after(scratch.remove);

// What a user has: no Bun or Deno on PATH, and none of the variables of a running npm script.
const isOwn = (name: string) => !/^npm_(package|lifecycle|command|config_(local_)?prefix)/.test(name);
const PATH = process.env.PATH.split(":")
  .filter((folder) => !/node_modules|bun-node/.test(folder))
  .join(":");
const env = { ...Object.fromEntries(Object.entries(process.env).filter(([name]) => isOwn(name))), PATH };

function shell(command: string, cwd: string, more = {}) {
  mkdirSync(cwd, { recursive: true });
  return execFileSync("sh", ["-ec", command], { cwd, env: { ...env, ...more }, encoding: "utf8", stdio: "pipe" });
}

const clone = `${scratch.path}/clone`;
shell('git clone -q "$ROOT" .', clone, { ROOT: root });

for (const command of ["npm start", "node_modules/.bin/deno task start"]) {
  test(`"${command}" runs on the defaults, and the README leads from there to the row`, async () => {
    const [, ...steps] = /```sh\n(.*?)```/s
      .exec(readFileSync(`${clone}/README.md`, "utf8"))[1]
      .trim()
      .split("\n");
    shell("rm -rf data", clone);
    const child = spawn("sh", ["-c", command], {
      cwd: clone,
      env,
      detached: true,
      stdio: ["ignore", "pipe", "inherit"],
    });
    const closed = once(child, "close");
    let printed = "";
    child.stdout.on("data", (text) => (printed += text));
    try {
      await until("the hint", () => /curl .*\n/.test(printed) || child.exitCode !== null, 300_000);
      const [hint] = /curl .*/.exec(printed) ?? [];
      assert.equal(steps[0], hint);
      assert.equal(shell(hint, clone), '{"accepted":1}');
      await until("the row", () => /room1.*21\.5/.test(shell(steps[1], clone)));
    } finally {
      if (child.exitCode === null) process.kill(-child.pid, "SIGTERM");
      await closed;
    }
  });
}

test("installed from npm pack, it does the main job", async () => {
  shell(`npm pack --pack-destination ..`, clone);
  shell(`npm install -g --prefix . ../cygnet-${VERSION}.tgz`, `${scratch.path}/packed`);
  await doesTheMainJob({ command: [`${scratch.path}/packed/bin/cygnet`] });
});

for (const [flags, bin] of [
  ["", "node_modules/.bin"],
  ["-g --install-links", "bin"],
]) {
  test(`installed from a git URL with "npm install ${flags}", it does the main job`, async () => {
    const folder = `${scratch.path}/git${flags.length}`;
    shell(`npm install ${flags} --prefix . git+file://${clone}`, folder);
    await doesTheMainJob({ command: [`${folder}/${bin}/cygnet`] });
  });
}

const debian = ["curl", "iproute2", "xz-utils", "qemu-user", "libc6-arm64-cross", "libgcc-s1-arm64-cross"];
const withoutQemu = process.arch !== "x64" || skipWithout("qemu-user", provide({ program: "qemu-aarch64", debian }));

const released = `${clone}/dist/release`;

test("the archives match their checksums, and do the main job on old and small processors", {
  skip: withoutQemu,
}, async () => {
  shell("npm run release", clone);
  shell('sha256sum -c SHA256SUMS; for archive in *.tar.*; do tar xf "$archive"; done', released);
  const built = (target: string) => `${released}/cygnet-${VERSION}-linux-${target}/cygnet`;
  await doesTheMainJob({ command: [built("x64")] });
  await doesTheMainJob({ command: ["qemu-x86_64", "-cpu", "Nehalem", built("x64")] });
  await doesTheMainJob({
    command: ["qemu-aarch64", "-cpu", "cortex-a53", "-L", "/usr/aarch64-linux-gnu", built("arm64")],
  });
  for (const [arch, loader] of [
    ["x64", "ld-musl-x86_64"],
    ["arm64", "ld-musl-aarch64"],
  ]) {
    assert.ok(
      readFileSync(built(`${arch}-musl`))
        .subarray(0, 4096)
        .includes(loader),
      arch,
    );
  }
});

test("the Debian package runs as its user, and an upgrade, a removal and a purge keep the data", {
  skip: withoutQemu || (!isRoot && "needs root"),
}, () => {
  // The machine's own folders are covered by copies that end with the namespace.
  const overlays = ["etc", "usr", "var"].map((name) => {
    const [upper, work] = ["upper", "work"].map((part) => `${scratch.path}/layers/${name}-${part}`);
    return `mkdir -p ${upper} ${work}; mount -t overlay -o lowerdir=/${name},upperdir=${upper},workdir=${work} none /${name}`;
  });
  const steps = `${overlays.join("\n")}
    mount -t tmpfs none /run
    ip link set lo up
    dpkg -i cygnet_*_amd64.deb
    as() { setpriv --reuid=cygnet --regid=cygnet --clear-groups "$@"; }
    start=$(sed -n 's/^ExecStart=//p' /lib/systemd/system/cygnet.service)
    cd /
    eval "exec setpriv --reuid=cygnet --regid=cygnet --clear-groups $start" &
    curl -sS --noproxy '*' --retry 30 --retry-connrefused --retry-delay 1 -d '{"t":1}' http://127.0.0.1:5050/ingest/Room/a
    kill $!; wait $!
    echo "// mine" >> /etc/cygnet/cygnet.json
    dpkg -i ${released}/cygnet_*_amd64.deb
    tail -n 1 /etc/cygnet/cygnet.json
    dpkg -r cygnet; dpkg -P cygnet; test ! -e /usr/bin/cygnet
    dpkg -i ${released}/cygnet_*_amd64.deb
    as cygnet status --json --config /etc/cygnet/cygnet.json || test $? = 1`;
  const printed = shell('unshare --mount --net sh -ec "$STEPS"', released, { STEPS: steps });
  assert.match(printed, /\{"accepted":1\}.*\/\/ mine.*"running":false.*"accepted":1,/s);
});

test("the Dockerfile's steps give a binary that runs as its user, and passes its health check", {
  skip: !isRoot && "needs root",
}, async () => {
  const dockerfile = readFileSync(`${clone}/Dockerfile`, "utf8");
  const instruction = (name: string) => new RegExp(`^${name} (.*)`, "m").exec(dockerfile)[1];
  const context = `${scratch.path}/context`;
  for (const [, path] of readFileSync(`${clone}/.dockerignore`, "utf8").matchAll(/^!(.*)/gm)) {
    cpSync(`${clone}/${path}`, `${context}/${path}`, { recursive: true });
  }
  shell(instruction("RUN"), context, { TARGETARCH: process.arch === "x64" ? "amd64" : process.arch });

  const [user, group] = instruction("USER").split(":").map(Number);
  const cwd = `${context}/out/data`;
  chownSync(cwd, user, group);
  const asUser = ["setpriv", `--reuid=${user}`, `--regid=${group}`, "--clear-groups"];
  const inImage = { PATH: `${context}/out:${PATH}` };
  const words = [...asUser, ...JSON.parse(instruction("ENTRYPOINT")), ...JSON.parse(instruction("CMD"))];
  const check = () =>
    shell([...asUser, ...JSON.parse(instruction("HEALTHCHECK").split("CMD")[1])].join(" "), cwd, inImage);
  const child = spawn(words[0], words.slice(1), { cwd, env: inImage, stdio: "ignore" });
  try {
    await until("the health check to pass", check);
  } finally {
    child.kill();
    await once(child, "close");
  }
  assert.throws(check);
});
