// A private PgBouncer that gives each transaction the next of its connections.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { freePort, isListening } from "./basics.ts";
import { isRoot, provide, skipWithout } from "./programs.ts";
import { FolderServer } from "./server.ts";

const program = provide({ program: "pgbouncer", debian: ["pgbouncer"], conda: ["pgbouncer"] });

/** A test's `skip` option. */
export const withoutPgbouncer = skipWithout("PgBouncer", program);

export class TestPgbouncer extends FolderServer {
  port = 0;

  static async start(postgresPort: number) {
    const pooler = new TestPgbouncer();
    pooler.port = await freePort();
    const settings = join(pooler.folder.path, "pgbouncer.ini");
    const lines = [
      "[databases]",
      `* = host=127.0.0.1 port=${postgresPort} user=postgres`,
      "[pgbouncer]",
      "listen_addr = 127.0.0.1",
      `listen_port = ${pooler.port}`,
      "unix_socket_dir =",
      "auth_type = any",
      "pool_mode = transaction",
      "server_round_robin = 1",
    ];
    writeFileSync(settings, lines.join("\n"));
    const command = [program, ...(isRoot ? ["-u", "nobody"] : []), settings];
    return pooler.setUp(() => pooler.server.start(command, () => isListening(pooler.port)));
  }
}
