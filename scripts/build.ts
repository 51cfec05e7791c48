// Builds dist/cygnet for this machine, or dist/cygnet-ARCH with `--arch x64|arm64`. `--out FILE` names the result,
// and `--libc musl` builds for Alpine.
import { mkdirSync, renameSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { parseArgs } from "node:util";
import { $, type BunPlugin } from "bun";
import manifest from "../package.json";
import { readConsoleFiles } from "../src/admin/console-files.ts";

const root = resolve(import.meta.dir, "..");
const { values } = parseArgs({
  options: {
    arch: { type: "string", default: process.arch },
    libc: { type: "string", default: "glibc" },
    out: { type: "string" },
  },
});
const { arch, libc } = values;
if (arch !== "x64" && arch !== "arm64") {
  console.error(`cannot build for "${arch}": --arch takes x64 or arm64`);
  process.exit(2);
}
if (libc !== "glibc" && libc !== "musl") {
  console.error(`cannot build for "${libc}": --libc takes glibc or musl`);
  process.exit(2);
}
const musl = libc === "musl" ? "-musl" : "";
const isNative = !musl && arch === process.arch && process.platform === "linux";
const outfile = resolve(values.out ?? `${root}/dist/cygnet${arch === process.arch ? "" : `-${arch}`}${musl}`);

/** `npm install` refuses packages made for another processor, while `npm pack` fetches them. */
async function foreignFile(spec: string, file: string): Promise<string> {
  const folder = `${root}/.cache/${spec.replace(/\W/g, "_")}`;
  const path = `${folder}/package/${file}`;
  if (!(await Bun.file(path).exists())) {
    mkdirSync(folder, { recursive: true });
    const tarball = (await $`npm pack --silent ${spec}`.cwd(folder).text()).trim();
    await $`tar xzf ${tarball}`.cwd(folder);
  }
  return path;
}

/** libsql picks its addon by a computed name, which no bundler can follow, so the binary gets its own loader. */
async function embedLibsql(): Promise<BunPlugin> {
  const addonPackage = `@libsql/linux-${arch}${musl || "-gnu"}`;
  const addon = isNative
    ? require.resolve(addonPackage)
    : await foreignFile(`${addonPackage}@${manifest.devDependencies.libsql}`, "index.node");
  // Under its own name Bun would unpack it into the temporary folder, which may be read-only or noexec.
  const asset = `${root}/.cache/libsql-${arch}${musl}.bin`;
  const bytes = await Bun.file(addon).bytes();
  await Bun.write(`${asset}.${process.pid}`, Bun.zstdCompressSync(bytes, { level: 9 }));
  renameSync(`${asset}.${process.pid}`, asset);
  const loader = JSON.stringify(`${root}/src/base/embedded-addon.ts`);
  const call = `= require(${loader}).loadEmbeddedAddon(require(${JSON.stringify(asset)}), ${bytes.length});`;
  return {
    name: "libsql",
    setup(build) {
      build.onLoad({ filter: /node_modules\/libsql\/(index|promise)\.js$/ }, async ({ path }) => {
        const source = await Bun.file(path).text();
        if (!source.includes("= requireNative();")) throw new Error("libsql loads its addon in a new way");
        return { contents: source.replace("= requireNative();", () => call), loader: "js" };
      });
    },
  };
}

/** By default the Kafka library reads its WebAssembly from a file, which the binary does not have. */
const embedKafkaWasm: BunPlugin = {
  name: "kafka",
  setup(build) {
    build.onResolve({ filter: /^@platformatic\/wasm-utils$/ }, ({ path }) => ({
      path: Bun.resolveSync(`${path}/bundled`, root),
    }));
  },
};

/** The OPC UA library tells objects apart by their class's name, which minifying changes, even with `keepNames`. */
const keepOpcuaClassNames: BunPlugin = {
  name: "opcua",
  setup(build) {
    build.onLoad(
      { filter: /node_modules\/node-opcua-(client|types|secure-channel)\/dist\/.*\.js$/ },
      async ({ path }) => {
        const source = await Bun.file(path).text();
        return { contents: source.replace(/^class (\w+)[^{\n]*\{$/gm, '$& static name = "$1";'), loader: "js" };
      },
    );
  },
};

/** The binary has no folder to read the console's files from, so it gets them ready-made. */
async function embedConsole(): Promise<BunPlugin> {
  const files = JSON.stringify(await readConsoleFiles());
  return {
    name: "console",
    setup(build) {
      const contents = `export const readConsoleFiles = async () => (${files});`;
      build.onLoad({ filter: /src\/admin\/console-files\.ts$/ }, () => ({ contents, loader: "js" }));
    },
  };
}

async function crossTarget(): Promise<Bun.CompileBuildOptions> {
  if (isNative) return {};
  const runtime = `@oven/bun-linux-${arch === "arm64" ? "aarch64" : "x64"}${musl}@${Bun.version}`;
  return {
    target: `bun-linux-${arch === "arm64" ? "arm64" : "x64"}${musl}`,
    executablePath: await foreignFile(runtime, "bin/bun"),
  };
}

mkdirSync(dirname(outfile), { recursive: true });
await Bun.build({
  entrypoints: [`${root}/src/main.ts`, `${root}/src/worker.ts`],
  minify: true,
  // A day early, for a device whose clock is set to local time as if that were UTC.
  define: { CYGNET_BUILT_AT_MS: String((Number(process.env.SOURCE_DATE_EPOCH) * 1000 || Date.now()) - 86_400_000) },
  splitting: true,
  loader: { ".bin": "file" },
  plugins: [await embedLibsql(), await embedConsole(), embedKafkaWasm, keepOpcuaClassNames],
  compile: { outfile, autoloadDotenv: false, autoloadBunfig: false, ...(await crossTarget()) },
});
console.error(`built ${outfile}`);
