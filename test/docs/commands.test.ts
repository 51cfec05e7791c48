// Runs the shell blocks of each page, in order, in a folder that `cygnet init` made. Only the ports are changed.
// The README's first steps need a fresh clone, so test/release runs them.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import { parse } from "jsonc-parser";
import { commands } from "../../src/cli/registry.ts";
import { freePort, scratchFolder, until } from "../support/basics.ts";
import { cygnet, launch, runCygnet } from "../support/gateway.ts";
import { TestPostgres, withoutPostgres } from "../support/postgres.ts";
import { root } from "../support/programs.ts";
import { blocksOf, pages } from "./pages.ts";

const json = (text: string) => parse(text, [], { allowTrailingComma: true });

class Project {
  private readonly folder = scratchFolder();
  private readonly gateways = new Map<string, ReturnType<typeof launch>>();
  private readonly ports = {};

  static async create(page: string) {
    const project = new Project();
    const { path } = project.folder;
    await runCygnet(["init"], { cwd: path });
    for (const usual of [5050, 1883, 5080]) project.ports[usual] = await freePort();
    const config = json(project.withPorts(readFileSync(join(path, "cygnet.json"), "utf8")));
    const shown = blocksOf("json", "jsonc").find((block) => block.page === page && block.code.includes('"queries"'));
    const queries = Object.entries(shown ? json(shown.code).queries : {});
    config.queries = Object.fromEntries(queries.map(([name, query]) => [name, { ...query, sink: "local" }]));
    config.sinks.local.batch = { timeout: 0 };
    writeFileSync(join(path, "cygnet.json"), JSON.stringify(config));
    const channel = { path: "data/${replicaNumber}-of-${replicaCount}.db" };
    writeFileSync(
      join(path, "hub.json"),
      JSON.stringify({ channel, admin: { port: "${HUB_PORT}" }, sinks: config.sinks }),
    );
    mkdirSync(join(path, "bin"));
    writeFileSync(join(path, "bin/cygnet"), `#!/bin/sh\nexec ${cygnet.join(" ")} "$@"\n`, { mode: 0o755 });
    if (shown) {
      await project.shell(
        `curl -d '{"country":"LK","customerId":"ann","totalAmount":3}' http://127.0.0.1:5050/ingest/Purchase/1`,
      );
    }
    return project;
  }

  private withPorts(text: string) {
    return text.replace(/\b(5050|1883|5080)\b/g, (usual) => this.ports[usual]);
  }

  /** First starts the gateway that the line speaks of, which is all that a `cygnet run` line does. */
  async shell(line: string) {
    const flags = (line.match(/--(config hub\.json|replica \S+)/g) ?? []).join(" ");
    this.ports[flags] ??= await freePort();
    const { path: cwd } = this.folder;
    const env = { PATH: `${cwd}/bin:${process.env.PATH}`, HUB_PORT: `${this.ports[flags]}`, PASSWORD: "secret" };
    if (!this.gateways.has(flags)) {
      const gateway = launch(["run", ...flags.split(" ").filter(Boolean)], { cwd, env });
      this.gateways.set(flags, gateway);
      await until(`the gateway for "${line}"`, () => gateway.output.stderr.includes("the console is at"));
    }
    if (line.startsWith("cygnet run")) return;
    using empty = scratchFolder();
    const command = this.withPorts(line).replace(/^curl /, "curl --fail-with-body ");
    await promisify(execFile)("sh", ["-c", command], {
      cwd: line === "cygnet init" ? empty.path : cwd,
      env: { ...process.env, ...env },
    });
    if (line.startsWith("curl -d")) await until("delivery", async () => (await this.status()).sinks.local.queued === 0);
  }

  private async status() {
    return await (await fetch(`http://127.0.0.1:${this.ports[5080]}/v1/status`)).json();
  }

  async [Symbol.asyncDispose]() {
    for (const { child } of this.gateways.values()) child.kill("SIGKILL");
    await Promise.all([...this.gateways.values()].map(({ ended }) => ended));
    this.folder.remove();
  }
}

for (const [page, blocks] of Map.groupBy(blocksOf("sh"), (block) => block.page)) {
  if (page === "README.md" || page === "docs/start/cygnus.md") continue;
  test(`the commands in ${page} succeed`, async () => {
    await using project = await Project.create(page);
    const lines = blocks.flatMap(({ code }) => code.split("\n")).filter((line) => /^\w/.test(line));
    assert.ok(lines.length > 0);
    for (const line of lines) await project.shell(line);
  });
}

test("the commands in docs/start/cygnus.md succeed", { skip: withoutPostgres }, async () => {
  await using postgres = await TestPostgres.start();
  using folder = scratchFolder();
  const sink = {
    type: "com.telefonica.iot.cygnus.sinks.NGSIPostgreSQLSink",
    channel: "c",
    postgresql_port: postgres.port,
  };
  const agent = {
    ...{ sources: "r", sinks: "k", channels: "c", "channels.c.type": "memory" },
    ...{
      "sources.r.type": "org.apache.flume.source.http.HTTPSource",
      "sources.r.channels": "c",
      "sources.r.port": 5050,
    },
    "sources.r.handler": "com.telefonica.iot.cygnus.handlers.NGSIRestHandler",
    ...Object.fromEntries(Object.entries(sink).map(([key, value]) => [`sinks.k.${key}`, value])),
  };
  writeFileSync(
    join(folder.path, "agent.conf"),
    Object.entries(agent)
      .map(([key, value]) => `a.${key} = ${value}\n`)
      .join(""),
  );
  writeFileSync(
    join(folder.path, "notification.json"),
    '{"subscriptionId":"1","data":[{"id":"a","type":"Bench","free":{"value":1}}]}',
  );
  const variables = `HOST=127.0.0.1 PORT=${postgres.port} USER=postgres DATABASE=postgres`;
  // No Docker engine runs here, so a function stands in for the container.
  const prelude = `cygnet() { ${cygnet.join(" ")} "$@"; }; docker() { printf 'CYGNUS_POSTGRESQL_%s\\n' ${variables}; }`;
  const steps = blocksOf("sh").filter(({ page }) => page === "docs/start/cygnus.md");
  const script = [prelude, ...steps.map(({ code }) => code)].join("\n");
  const { stdout } = await promisify(execFile)("sh", ["-ec", script], { cwd: folder.path });
  assert.match(stdout, /parks_a_bench/i);
});

test("every command, flag and script that the prose names exists", async () => {
  const { scripts } = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));
  for (const { name, text } of pages) {
    for (const [call, command, rest] of text.matchAll(/`cygnet ([a-z][\w-]*)([^`]*)`/g)) {
      assert.ok(commands.has(command), `${name}: ${call}`);
      const { help } = await commands.get(command)[1]();
      for (const flag of rest.match(/--[\w-]+/g) ?? []) {
        assert.ok(help.includes(flag) || ["--help", "--replica"].includes(flag), `${name}: ${call}`);
      }
    }
    for (const [call, script] of text.matchAll(/npm run ([\w:]+)/g)) assert.ok(script in scripts, `${name}: ${call}`);
  }
});

test("every link between pages leads somewhere, and the README leads to every page", () => {
  const anchorsOf = (path: string) =>
    [...readFileSync(path, "utf8").matchAll(/^#+ (.*)/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, "")
        .replaceAll(" ", "-"),
    );
  const broken = pages.flatMap(({ name, text }) =>
    [...text.matchAll(/\]\((?!http)([^)#]*)(?:#([^)]*))?\)/g)]
      .filter(([, file, anchor]) => {
        const path = file ? join(root, dirname(name), file) : join(root, name);
        return !existsSync(path) || (anchor && !anchorsOf(path).includes(anchor));
      })
      .map(([link]) => `${name}: ${link}`),
  );
  assert.deepEqual(broken, []);
  const unlisted = pages.slice(1).filter(({ name }) => !pages[0].text.includes(`](${name})`));
  assert.deepEqual(
    unlisted.map(({ name }) => name),
    [],
  );
});
