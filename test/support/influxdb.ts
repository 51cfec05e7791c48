// A private InfluxDB 1 on a free loopback port.
import { join } from "node:path";
import { parseJson } from "../../src/event/json.ts";
import { freePort } from "./basics.ts";
import { provide, skipWithout } from "./programs.ts";
import { FolderServer } from "./server.ts";

const influxd = provide({ program: "influxd", debian: ["influxdb"] });

/** A test's `skip` option. */
export const withoutInfluxdb = skipWithout("InfluxDB", influxd);

export const INFLUX_ACCOUNT = { user: "cygnet", password: "influx-s3cret" };

export class TestInfluxdb extends FolderServer {
  private constructor(
    readonly port: number,
    private readonly settings: Record<string, string>,
  ) {
    super();
  }

  /** `settings` are its environment variables, less the `INFLUXDB_`. */
  static async start(settings = {}) {
    const influx = new TestInfluxdb(await freePort(), { BIND_ADDRESS: `127.0.0.1:${await freePort()}`, ...settings });
    return influx.setUp(async () => {
      await influx.start();
      const { user, password } = INFLUX_ACCOUNT;
      await influx.query(`CREATE USER ${user} WITH PASSWORD '${password}' WITH ALL PRIVILEGES`);
    });
  }

  async post(path: string, body: string | URLSearchParams) {
    const authorization = `Basic ${btoa(`${INFLUX_ACCOUNT.user}:${INFLUX_ACCOUNT.password}`)}`;
    const headers = { authorization, connection: "close" };
    const response = await fetch(`http://127.0.0.1:${this.port}${path}`, { method: "POST", headers, body });
    const text = await response.text();
    if (!response.ok) throw new Error(text);
    return text;
  }

  /** Gives each row as `{column: value}`, without its nulls. */
  async query(q: string, db = "") {
    const [{ series = [], error }] = parseJson(await this.post("/query", new URLSearchParams({ q, db }))).results;
    if (error) throw new Error(error);
    return series.flatMap(({ columns, values = [] }) =>
      values.map((row) =>
        Object.fromEntries(row.flatMap((value, at) => (value === null ? [] : [[columns[at], value]]))),
      ),
    );
  }

  /** Starts it again, on the same port and data. */
  async start() {
    const settings = {
      REPORTING_ENABLED: "false",
      REPORTING_DISABLED: "true",
      MONITOR_STORE_ENABLED: "false",
      HTTP_BIND_ADDRESS: `127.0.0.1:${this.port}`,
      HTTP_AUTH_ENABLED: "true",
      META_DIR: join(this.folder.path, "meta"),
      DATA_DIR: join(this.folder.path, "data"),
      DATA_WAL_DIR: join(this.folder.path, "wal"),
      ...this.settings,
    };
    const env = Object.fromEntries(Object.entries(settings).map(([name, value]) => [`INFLUXDB_${name}`, value]));
    const isReady = async () =>
      (await fetch(`http://127.0.0.1:${this.port}/ping`, { headers: { connection: "close" } })).ok;
    await this.server.start([influxd, "-config", "/dev/null"], isReady, { env });
  }
}
