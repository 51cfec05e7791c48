// A private MariaDB on a free loopback port.
import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import mysql from "mysql2/promise";
import { freePort } from "./basics.ts";
import { isRoot, provide, skipWithout } from "./programs.ts";
import { FolderServer } from "./server.ts";

const mariadbd = provide({ program: "mariadbd", debian: ["mariadb-server"], conda: ["mariadb"] });
const installer =
  mariadbd && provide({ program: "mariadb-install-db", folders: [join(mariadbd, "../../{bin,scripts}")] });

/** A test's `skip` option. */
export const withoutMariadb = skipWithout("MariaDB", installer);

/** The user `root` needs no password. */
export class TestMariadb extends FolderServer {
  private readonly common = [
    "--no-defaults",
    ...(isRoot ? ["--user=root"] : []),
    `--datadir=${join(this.folder.path, "data")}`,
    // At its start it deletes the temporary tables that it finds here, another server's too.
    `--tmpdir=${this.folder.path}`,
    "--skip-name-resolve",
    "--innodb-log-file-size=16M",
  ];

  private constructor(
    readonly port: number,
    private readonly flags: string[],
  ) {
    super();
  }

  /** `flags` are those of mariadbd. */
  static async start(flags: string[] = []) {
    const mariadb = new TestMariadb(await freePort(), flags);
    return mariadb.setUp(async () => {
      const login = ["--auth-root-authentication-method=normal", "--skip-test-db"];
      await promisify(execFile)(installer, [...mariadb.common, ...login]);
      await mariadb.start();
    });
  }

  /** `account` is `user` or `user:password`. */
  urlOf(database: string, account = "root", port = this.port) {
    return `mysql://${account}@127.0.0.1:${port}/${database}`;
  }

  async connect(database?: string) {
    const exactly = { dateStrings: true, supportBigNumbers: true, jsonStrings: true };
    const address = { host: "127.0.0.1", port: this.port, user: "root", database };
    const connection = await mysql.createConnection({ ...address, ...exactly, multipleStatements: true });
    connection.on("error", () => {});
    return connection;
  }

  /** Gives the rows of a single statement. */
  async query(text: string, database?: string) {
    const connection = await this.connect(database);
    try {
      return (await connection.query(text))[0];
    } finally {
      await connection.end();
    }
  }

  /** Starts it again, on the same port and data. */
  async start() {
    const address = ["--bind-address=127.0.0.1", `--port=${this.port}`, `--socket=${join(this.folder.path, "socket")}`];
    await this.server.start([mariadbd, ...this.common, ...address, ...this.flags], () => this.query("SELECT 1"));
  }

  async restart() {
    await this.stop();
    await this.start();
  }
}
