// Replicas of one configuration file, each a process with an admin port of its own.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { archivedIn } from "../support/archive.ts";
import { freePort, scratchFolder, until } from "../support/basics.ts";
import { launch, runCygnet } from "../support/gateway.ts";

export const SLOW = { timeout: 300_000 };
export const PATIENCE_MS = 60_000;

export const ARCHIVE = { archive: { type: "file", path: "archive/${replicaNumber}", batch: { timeout: "20ms" } } };

/** The events that all replicas have written to ARCHIVE. */
export function archived(folder: string) {
  return archivedIn(join(folder, "archive"));
}

/** Use it with `await using`. Replicas are named as on the command line, such as "1/2". */
export async function prepareReplicas(config: object) {
  const folder = scratchFolder();
  const file = join(folder.path, "cygnet.json");
  const ports = [await freePort(), await freePort(), await freePort()];
  const running = new Map<string, ReturnType<typeof launch>>();
  const portOf = (replica: string) => ports[Number.parseInt(replica, 10) - 1];
  const call = (replica: string, args: string[]) =>
    [
      [...args, "--config", file, "--replica", replica],
      { cwd: folder.path, env: { ADMIN_PORT: String(portOf(replica)) } },
    ] as const;

  const replicas = {
    path: folder.path,
    configure(wanted: object) {
      const own = { channel: { path: "data/${replicaNumber}/channel.db" }, admin: { port: "${ADMIN_PORT}" } };
      writeFileSync(file, JSON.stringify({ ...own, ...wanted }, null, 2));
    },
    admin: (replica: string, path: string, init?: RequestInit) =>
      fetch(`http://127.0.0.1:${portOf(replica)}${path}`, { signal: AbortSignal.timeout(30_000), ...init }),
    status: async (replica: string) => await (await replicas.admin(replica, "/v1/status")).json(),
    command: (replica: string, ...args: string[]) => runCygnet(...call(replica, args)),
    log: (replica: string) => running.get(replica).output.stderr,
    async start(...names: string[]) {
      for (const replica of names) running.set(replica, launch(...call(replica, ["run"])));
      for (const replica of names) {
        const { child, output } = running.get(replica);
        const isUp = async () => child.exitCode !== null || (await replicas.admin(replica, "/healthz")).text();
        await until(`replica ${replica} to start`, isUp, PATIENCE_MS);
        if (child.exitCode !== null) throw new Error(`replica ${replica} ended: ${output.stderr}`);
      }
    },
    async stop(replica: string, signal: NodeJS.Signals = "SIGTERM") {
      const { child, ended } = running.get(replica);
      running.delete(replica);
      if (child.exitCode === null) child.kill(signal);
      await ended;
    },
    async drain(replica: string) {
      const { code, stdout, stderr } = await replicas.command(replica, "drain", "--json");
      if (code !== 0) throw new Error(`the drain of ${replica} failed: ${stderr}`);
      return JSON.parse(stdout);
    },
    /** Waits until the status passes the check, and gives it. */
    reaches(replica: string, what: string, check: (status) => unknown) {
      const probe = async () => {
        const status = await replicas.status(replica);
        if (!check(status)) throw new Error(JSON.stringify([status.accepted, status.drain, status.sources]));
        return status;
      };
      return until(`replica ${replica}: ${what}`, probe, PATIENCE_MS);
    },
    async [Symbol.asyncDispose]() {
      for (const replica of [...running.keys()]) await replicas.stop(replica, "SIGKILL");
      folder.remove();
    },
  };
  replicas.configure(config);
  return replicas;
}
