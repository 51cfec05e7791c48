// A real Mosquitto on loopback.
import { spawnSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { freePort, isListening } from "./basics.ts";
import { provide, skipWithout } from "./programs.ts";
import { FolderServer } from "./server.ts";

const program = provide({ program: "mosquitto", debian: ["mosquitto"], conda: ["mosquitto"] });

/** A test's `skip` option. */
export const withoutMosquitto = skipWithout("Mosquitto", program);

export interface MosquittoSettings {
  /** Who may connect, as `{name: password}`. Without it, anyone may. */
  users?: Record<string, string>;
  /** More lines for mosquitto.conf. */
  lines?: string[];
  /** Another build of it. */
  binary?: string;
}

/** It queues without limit, and forgets everything when it stops. */
export class TestMosquitto extends FolderServer {
  private constructor(readonly port: number) {
    super();
  }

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

  async start({ users, lines = [], binary = program }: MosquittoSettings = {}) {
    const config = join(this.folder.path, "mosquitto.conf");
    const access = users ? `password_file ${this.passwordFile(users)}` : "allow_anonymous true";
    // Started by root, it would otherwise become a user who cannot read the password file.
    const basics = [`listener ${this.port} 127.0.0.1`, "user root", "max_queued_messages 0"];
    writeFileSync(config, [...basics, "set_tcp_nodelay true", access, ...lines, ""].join("\n"));
    await this.server.start([binary, "-c", config], () => isListening(this.port));
  }

  private passwordFile(users: Record<string, string>) {
    const path = join(this.folder.path, "passwords");
    const entries = Object.entries(users).map(([name, password]) => `${name}:${password}\n`);
    writeFileSync(path, entries.join(""), { mode: 0o600 });
    const tool = provide({ program: "mosquitto_passwd", folders: [join(dirname(program), "../bin")] });
    const { status, stderr } = spawnSync(tool, ["-U", path], { encoding: "utf8" });
    if (status !== 0) throw new Error(`mosquitto_passwd failed: ${stderr}`);
    return path;
  }
}
