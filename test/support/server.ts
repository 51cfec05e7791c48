// A server process that a test owns.
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { scratchFolder, until } from "./basics.ts";

export class ServerProcess {
  private child?: ChildProcess;
  log = "";

  get pid() {
    return this.isRunning ? this.child?.pid : undefined;
  }

  get isRunning() {
    return this.child !== undefined && this.child.exitCode === null && this.child.signalCode === null;
  }

  /** Returns once `isReady` gives something truthy. `spawnOptions` may set `uid`, `gid`, `cwd` and `env`. */
  async start([program, ...args]: string[], isReady: () => unknown, spawnOptions = {}, timeoutMs = 60_000) {
    if (this.isRunning) return;
    const child = spawn(program, args, { stdio: ["ignore", "pipe", "pipe"], ...spawnOptions });
    this.child = child;
    this.log = "";
    for (const output of [child.stdout, child.stderr]) {
      output.on("data", (text) => (this.log = (this.log + text).slice(-20_000)));
    }
    const endWithUs = () => child.kill("SIGKILL");
    process.once("exit", endWithUs);
    child.once("exit", () => process.off("exit", endWithUs));
    await until(`${program} to start`, () => !this.isRunning || isReady(), timeoutMs);
    if (!this.isRunning) throw new Error(`${program} ended: ${this.log}`);
  }

  async stop(signal: NodeJS.Signals = "SIGTERM") {
    if (!this.isRunning) return;
    const ended = once(this.child, "exit");
    this.child.kill(signal);
    await ended;
  }
}

/** A server with a scratch folder for its data. Use it with `await using`, or call `remove`. */
export class FolderServer {
  readonly folder = scratchFolder();
  readonly server = new ServerProcess();

  /** Leaves nothing behind if `steps` fail. */
  protected async setUp(steps: () => Promise<unknown>) {
    try {
      await steps();
    } catch (error) {
      await this.remove();
      throw error;
    }
    return this;
  }

  stop(signal?: NodeJS.Signals) {
    return this.server.stop(signal);
  }

  /** The next start recovers from the server's log. */
  kill() {
    return this.server.stop("SIGKILL");
  }

  async remove() {
    await this.kill();
    this.folder.remove();
  }

  [Symbol.asyncDispose]() {
    return this.remove();
  }
}
