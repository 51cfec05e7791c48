// A private PostgreSQL on a free loopback port.
import { execFile, execFileSync } from "node:child_process";
import { chownSync, existsSync, mkdirSync, realpathSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import pg from "pg";
import { freePort } from "./basics.ts";
import { installDebian, isRoot, provide, skipWithout } from "./programs.ts";
import { FolderServer } from "./server.ts";

const initdb = provide({
  program: "initdb",
  folders: ["/usr/lib/postgresql/*/bin", "/usr/pgsql-*/bin"],
  debian: ["postgresql"],
  conda: ["postgresql", "postgis"],
});
const programs = initdb && dirname(realpathSync(initdb));

/** A test's `skip` option. */
export const withoutPostgres = skipWithout("PostgreSQL", initdb);

/** A test's `skip` option. Installs PostGIS if it can. */
export function withoutPostgis() {
  if (withoutPostgres) return withoutPostgres;
  const major = /\d+/.exec(execFileSync(initdb, ["--version"], { encoding: "utf8" }))[0];
  const shares = [`/usr/share/postgresql/${major}`, join(programs, "../share"), join(programs, "../share/postgresql")];
  const isInstalled = () => shares.some((share) => existsSync(join(share, "extension/postgis.control")));
  return skipWithout("PostGIS", isInstalled() || (installDebian([`postgresql-${major}-postgis-3`]) && isInstalled()));
}

// PostgreSQL refuses to run as root.
const NOBODY = 65534;
const asOwner = isRoot ? ["setpriv", `--reuid=${NOBODY}`, `--regid=${NOBODY}`, "--clear-groups"] : [];

/** Hands a file to the user that the server runs as, and gives its path. */
export function ownedByPostgres(path: string) {
  if (isRoot) chownSync(path, NOBODY, NOBODY);
  return path;
}

/** The user `postgres` needs no password, and every other does. */
export class TestPostgres extends FolderServer {
  readonly data = join(this.folder.path, "data");

  private constructor(
    readonly port: number,
    private readonly settings: Record<string, string | number>,
  ) {
    super();
  }

  /** `settings` are those of postgresql.conf. */
  static async start(settings: Record<string, string | number> = {}) {
    const postgres = new TestPostgres(await freePort(), settings);
    return postgres.setUp(async () => {
      await postgres.create();
      await postgres.start();
    });
  }

  private async create() {
    mkdirSync(this.data, { mode: 0o700 });
    ownedByPostgres(this.data);
    const [program, ...args] = [...asOwner, initdb, "-U", "postgres", "-E", "UTF8", "--locale=C", "-N", this.data];
    await promisify(execFile)(program, args, { cwd: this.data });
    const access = "host all postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n";
    writeFileSync(join(this.data, "pg_hba.conf"), access);
  }

  get url() {
    return this.urlOf("postgres");
  }

  /** `account` is `user` or `user:password`. */
  urlOf(database: string, account = "postgres", port = this.port) {
    return `postgres://${account}@127.0.0.1:${port}/${database}`;
  }

  async connect(database = "postgres") {
    const client = new pg.Client({ host: "127.0.0.1", port: this.port, user: "postgres", database, ssl: false });
    await client.on("error", () => {}).connect();
    return client;
  }

  /** Gives the rows of the last statement. */
  async query(text: string, values: unknown[] = [], database = "postgres") {
    const client = await this.connect(database);
    try {
      return [await client.query(text, values)].flat().at(-1).rows;
    } finally {
      await client.end();
    }
  }

  /** Starts it again, on the same port and data. */
  async start() {
    const settings = { listen_addresses: "127.0.0.1", port: this.port, unix_socket_directories: "", ...this.settings };
    const args = Object.entries(settings).flatMap(([name, value]) => ["-c", `${name}=${value}`]);
    const command = [...asOwner, join(programs, "postgres"), "-D", this.data, ...args];
    await this.server.start(command, () => this.query("SELECT 1"), { cwd: this.data });
  }

  /** A fast shutdown: open transactions roll back. */
  override stop() {
    return this.server.stop("SIGINT");
  }

  /** As good as a crash: all its processes end at once, and the next start recovers from the log. */
  override kill() {
    return this.server.stop("SIGQUIT");
  }

  async restart() {
    await this.stop();
    await this.start();
  }
}
