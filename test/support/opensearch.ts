// A private OpenSearch on free loopback ports. conda-forge's build has no plugins, and so no login and no TLS.
import { spawnSync } from "node:child_process";
import { chmodSync, cpSync, existsSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parseJson } from "../../src/event/json.ts";
import { freePort } from "./basics.ts";
import { isRoot, provide, skipWithout } from "./programs.ts";
import { FolderServer } from "./server.ts";

const launcher = provide({ program: "opensearch", conda: ["opensearch"] });
const installed = launcher && join(launcher, "../..");

/** A test's `skip` option. */
export const withoutOpensearch = skipWithout(
  "OpenSearch from conda-forge",
  installed && existsSync(join(installed, "libexec/opensearch")),
);

/** It refuses to run as root. */
const AS_NOBODY = isRoot ? ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"] : [];

const JAVA_FLAGS = [
  "-Xms512m",
  "-Xmx512m",
  "-XX:+UseSerialGC",
  "-XX:TieredStopAtLevel=1",
  "-javaagent:agent/opensearch-agent.jar",
];
const LOGGING = [
  "appender.out.type = Console",
  "appender.out.name = out",
  "rootLogger.level = warn",
  "rootLogger.appenderRef.out.ref = out",
];

export class TestOpensearch extends FolderServer {
  private constructor(readonly port: number) {
    super();
  }

  static async start() {
    const search = new TestOpensearch(await freePort());
    return search.setUp(() => search.launch());
  }

  /** The installation, or a copy where the server's user can't reach that. */
  private reachablePrefix() {
    mkdirSync(join(installed, "libexec/opensearch/plugins"), { recursive: true });
    const [program, ...args] = [...AS_NOBODY, "test", "-r", launcher];
    if (spawnSync(program, args).status === 0) return installed;
    const copy = join(this.folder.path, "prefix");
    cpSync(installed, copy, { recursive: true, verbatimSymlinks: true });
    return copy;
  }

  private async launch() {
    const prefix = this.reachablePrefix();
    const [config, data, logs, temporary] = ["config", "data", "logs", "tmp"].map((name) => {
      const path = join(this.folder.path, name);
      mkdirSync(path);
      chmodSync(path, 0o777);
      return path;
    });
    const settings = {
      "discovery.type": "single-node",
      "network.host": "127.0.0.1",
      "http.port": this.port,
      "transport.port": await freePort(),
      "path.data": data,
      "path.logs": logs,
      "cluster.routing.allocation.disk.threshold_enabled": false,
    };
    writeFileSync(join(config, "opensearch.yml"), JSON.stringify(settings));
    writeFileSync(join(config, "jvm.options"), [...JAVA_FLAGS, `-Djava.io.tmpdir=${temporary}`].join("\n"));
    writeFileSync(join(config, "log4j2.properties"), LOGGING.join("\n"));
    const env = {
      PATH: process.env.PATH,
      OPENSEARCH_JAVA_HOME: join(prefix, "lib/jvm"),
      OPENSEARCH_PATH_CONF: config,
      OPENSEARCH_TMPDIR: temporary,
    };
    const command = [...AS_NOBODY, join(prefix, "libexec/opensearch/bin/opensearch")];
    await this.server.start(
      command,
      () => this.request("GET", "/_cluster/health?wait_for_status=yellow"),
      { env, cwd: data },
      240_000,
    );
  }

  async request(method: string, path: string, body?: object) {
    const response = await fetch(`http://127.0.0.1:${this.port}${path}`, {
      method,
      headers: { "content-type": "application/json" },
      body: body && JSON.stringify(body),
    });
    const text = await response.text();
    if (!response.ok) throw new Error(`${response.status} ${text}`);
    return parseJson(text);
  }

  /** The hits, in the order in which they were written. */
  async search(index: string, query: object = { match_all: {} }) {
    await this.request("POST", `/${index}/_refresh`);
    return (await this.request("POST", `/${index}/_search`, { query, size: 10_000, sort: ["_seq_no"] })).hits.hits;
  }
}
