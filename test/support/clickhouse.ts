// ClickHouse's own engine, as its makers package it for Python, behind a stand-in for its HTTP interface. Debian's server
// is 18.16, which has no deduplication tokens, and conda-forge has none.
import { spawnSync } from "node:child_process";
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parseJson } from "../../src/event/json.ts";
import { freePort, isListening } from "./basics.ts";
import { cacheFolder, installDebian, installing, root, skipWithout } from "./programs.ts";
import { FolderServer } from "./server.ts";

export const CLICKHOUSE_ACCOUNT = { user: "writer", password: "right-s3cret" };

const environment = join(cacheFolder, "chdb");
const python = join(environment, "bin/python");
const succeeds = (program, ...args) =>
  spawnSync(program, args, { stdio: ["ignore", "ignore", "inherit"], timeout: 900_000 }).status === 0;

function install() {
  const done = join(environment, "installed");
  if (existsSync(done)) return true;
  const attempt = () =>
    succeeds("python3", "-m", "venv", environment) &&
    succeeds(python, "-m", "pip", "install", "-q", "--no-deps", "chdb-core==26.11.1");
  if (!attempt() && !(installDebian(["python3-venv"]) && attempt())) return false;
  writeFileSync(done, "");
  return true;
}

/** A test's `skip` option. */
export const withoutClickhouse = skipWithout("ClickHouse", installing(install));

export class TestClickhouse extends FolderServer {
  port = 0;

  static async start() {
    const clickhouse = new TestClickhouse();
    clickhouse.port = await freePort();
    return clickhouse.setUp(() => clickhouse.start());
  }

  start() {
    const login = Object.values(CLICKHOUSE_ACCOUNT).join(":");
    const command = [
      python,
      join(root, "test/support/clickhouse_server.py"),
      String(this.port),
      this.folder.path,
      login,
    ];
    return this.server.start(command, () => isListening(this.port));
  }

  /** Gives the reply's JSON, for a statement that ends with `FORMAT JSON`. */
  async query(sql: string) {
    const headers = {
      authorization: `Basic ${btoa(Object.values(CLICKHOUSE_ACCOUNT).join(":"))}`,
      connection: "close",
    };
    const url = `http://127.0.0.1:${this.port}/?output_format_json_quote_64bit_integers=0&date_time_output_format=iso`;
    const response = await fetch(url, { method: "POST", headers, body: sql });
    const text = await response.text();
    if (!response.ok) throw new Error(text);
    return text ? parseJson(text) : undefined;
  }
}
