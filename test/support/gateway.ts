// Runs cygnet as a user would: the compiled binary, or under Deno the source.
import { spawn } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { freePort, scratchFolder, until } from "./basics.ts";
import { root } from "./programs.ts";

export const binary = process.env.CYGNET_BINARY ?? join(root, "dist/cygnet");

const fromDeno = [process.execPath, "run", "-A", "--config", join(root, "deno.json"), join(root, "src/main.ts")];
export const cygnet = "Deno" in globalThis ? fromDeno : [binary];

export interface Launch {
  cwd?: string;
  env?: Record<string, string | undefined>;
  stdin?: string | Uint8Array;
  /** Replaces the program, for instance to put strace before it. */
  command?: string[];
}

export function launch(args: string[], { cwd, env, stdin = "", command = cygnet }: Launch = {}) {
  const child = spawn(command[0], [...command.slice(1), ...args], { cwd, env: { ...process.env, ...env } });
  const output = { stdout: "", stderr: "" };
  child.stdout.setEncoding("utf8").on("data", (text) => (output.stdout += text));
  child.stderr.setEncoding("utf8").on("data", (text) => (output.stderr += text));
  child.stdin.on("error", () => {}).end(stdin);
  const ended = new Promise<{ code: number | null; stdout: string; stderr: string }>((resolve, reject) => {
    child.once("error", reject).once("close", (code) => resolve({ code, ...output }));
  });
  return { child, output, ended };
}

/** Runs one command to its end. */
export async function runCygnet(args: string[], options?: Launch) {
  const { child, ended } = launch(args, options);
  const timer = setTimeout(() => child.kill("SIGKILL"), 120_000);
  return await ended.finally(() => clearTimeout(timer));
}

/** A folder with a configuration in it, and the gateway that runs there. Use it with `await using`. */
export class TestGateway {
  readonly folder = scratchFolder();
  readonly configPath = join(this.folder.path, "cygnet.json");
  process?: ReturnType<typeof launch>;

  private constructor(readonly adminPort: number) {}

  static async prepare(config: object, files: Record<string, string | Uint8Array> = {}) {
    const gateway = new TestGateway(await freePort());
    gateway.configure(config);
    for (const [name, content] of Object.entries(files)) writeFileSync(join(gateway.folder.path, name), content);
    return gateway;
  }

  static async start(config: object, files?: Record<string, string | Uint8Array>, options?: Launch) {
    const gateway = await TestGateway.prepare(config, files);
    try {
      await gateway.start(options);
    } catch (error) {
      await gateway.remove();
      throw error;
    }
    return gateway;
  }

  configure(config: { admin?: object }) {
    const admin = { port: this.adminPort, ...config.admin };
    writeFileSync(this.configPath, JSON.stringify({ ...config, admin }, null, 2));
  }

  /** Returns once the listeners are open, which is when the admin port opens. */
  async start(options?: Launch) {
    this.process = launch(["run", "--config", this.configPath], { cwd: this.folder.path, ...options });
    const { child, ended } = this.process;
    const hasEnded = () => child.exitCode !== null || child.signalCode !== null;
    await until("the gateway to start", async () => hasEnded() || (await this.admin("/healthz")).text());
    if (hasEnded()) throw new Error(`the gateway ended: ${(await ended).stderr}`);
  }

  /** What the latest run has logged. */
  get log() {
    return this.process?.output.stderr ?? "";
  }

  admin(path: string, init?: RequestInit) {
    return fetch(`http://127.0.0.1:${this.adminPort}${path}`, { signal: AbortSignal.timeout(30_000), ...init });
  }

  async status() {
    return await (await this.admin("/v1/status")).json();
  }

  /** Waits until nothing is queued or parked for the sink, and gives its status. */
  drained(sink: string, timeoutMs?: number) {
    const probe = async () => {
      const status = (await this.status()).sinks[sink];
      if (status.queued + status.parked > 0) throw new Error(JSON.stringify(status));
      return status;
    };
    return until(`sink "${sink}" to drain`, probe, timeoutMs);
  }

  /** Runs another command with this gateway's configuration. */
  command(...args: string[]) {
    return runCygnet([...args, "--config", this.configPath], { cwd: this.folder.path });
  }

  async stop(signal: NodeJS.Signals = "SIGTERM") {
    // After `child.kill`, Deno reports death by that signal whatever the exit status was.
    const child = this.process?.child;
    try {
      if (child?.exitCode === null && child.signalCode === null) process.kill(child.pid, signal);
    } catch (error) {
      if (error.code !== "ESRCH") throw error;
    }
    return await this.process?.ended;
  }

  async remove() {
    await this.stop("SIGKILL");
    this.folder.remove();
  }

  [Symbol.asyncDispose]() {
    return this.remove();
  }
}
