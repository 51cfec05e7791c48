// A real Mosquitto on loopback.
import { spawn, spawnSync } from "node:child_process";
import { chmodSync, writeFileSync } from "node:fs";
import { userInfo } from "node:os";
import { dirname, join } from "node:path";
import { freePort, isListening, scratchFolder, until } from "./basics.ts";
import { provide, skipWithout } from "./programs.ts";

const program = provide({ program: "mosquitto", debian: ["mosquitto"], conda: ["mosquitto"] });

export const skipWithoutMosquitto = skipWithout("Mosquitto", program);

export interface MosquittoSettings {
  /** Who may connect, as `{name: password}`. Without it, anyone may. */
  users?: Record<string, string>;
  /** More lines for mosquitto.conf. */
  lines?: string[];
}

/** Use it with `await using`. It queues without limit, and forgets everything when it stops. */
export class TestMosquitto {
  readonly folder = scratchFolder();
  log = "";
  #running?: { kill(signal: NodeJS.Signals): void; ended: Promise<unknown> };

  private constructor(readonly port: number) {}

  /** Only takes a port, for a broker that is down at first. */
  static async prepare() {
    return new TestMosquitto(await freePort());
  }

  static async start(settings?: MosquittoSettings) {
    const broker = await TestMosquitto.prepare();
    await broker.start(settings);
    return broker;
  }

  get url() {
    return `mqtt://127.0.0.1:${this.port}`;
  }

  async start({ users, lines = [] }: MosquittoSettings = {}) {
    const config = join(this.folder.path, "mosquitto.conf");
    const access = users ? `password_file ${this.#passwordFile(users)}` : "allow_anonymous true";
    const basics = [`listener ${this.port} 127.0.0.1`, `user ${userInfo().username}`, "max_queued_messages 0"];
    writeFileSync(config, [...basics, "set_tcp_nodelay true", access, ...lines, ""].join("\n"));
    const child = spawn(program, ["-c", config], { stdio: ["ignore", "ignore", "pipe"] });
    child.stderr.setEncoding("utf8").on("data", (text) => (this.log += text));
    this.#running = { kill: (signal) => child.kill(signal), ended: new Promise((end) => child.once("close", end)) };
    await until("Mosquitto to start", async () => child.exitCode !== null || (await isListening(this.port)));
    if (child.exitCode !== null) throw new Error(`Mosquitto ended: ${this.log}`);
  }

  #passwordFile(users: Record<string, string>) {
    const path = join(this.folder.path, "passwords");
    const entries = Object.entries(users).map(([name, password]) => `${name}:${password}\n`);
    writeFileSync(path, entries.join(""));
    chmodSync(path, 0o600);
    const tool = provide({ program: "mosquitto_passwd", folders: [join(dirname(program), "../bin")] });
    const { status, stderr } = spawnSync(tool, ["-U", path], { encoding: "utf8" });
    if (status !== 0) throw new Error(`mosquitto_passwd failed: ${stderr}`);
    return path;
  }

  async stop(signal: NodeJS.Signals = "SIGTERM") {
    this.#running?.kill(signal);
    await this.#running?.ended;
  }

  async [Symbol.asyncDispose]() {
    await this.stop("SIGKILL");
    this.folder.remove();
  }
}
