// A real CKAN with its DataStore, PostgreSQL and Redis. Solr, which only its search needs, is a stand-in.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { parseJson, stringifyJson } from "../../src/event/json.ts";
import { startWebServer } from "../sinks/web-server.ts";
import { freePort, isListening, scratchFolder } from "./basics.ts";
import { TestPostgres, withoutPostgres } from "./postgres.ts";
import { provide, skipWithout } from "./programs.ts";
import { providePython } from "./python.ts";
import { ServerProcess } from "./server.ts";

const redis = provide({ program: "redis-server", debian: ["redis-server"], conda: ["redis-server"] });
const debian = ["python3-venv", "python3-dev", "gcc", "libc6-dev", "libpq-dev", "libmagic1"];
const python =
  !withoutPostgres &&
  redis &&
  providePython("ckan", ["ckan[requirements]==2.12.0"], { debian, check: "import magic, psycopg2" });

/** A test's `skip` option. */
export const withoutCkan = withoutPostgres || skipWithout("CKAN and Redis", python);

function answerAsSolr(request, _body, response) {
  if (request.url.includes("schema")) return response.end('<schema name="ckan-2.12" version="1.6"/>');
  const found = { response: { numFound: 0, start: 0, docs: [] }, facet_counts: { facet_fields: {} } };
  return response
    .writeHead(200, { "content-type": "application/json" })
    .end(JSON.stringify({ responseHeader: { status: 0 }, ...found }));
}

/** `tokens` has `admin`, a sysadmin's, and `guest`, of a user who is in no organization. Call `remove` when done. */
export async function startCkan() {
  const stack = new AsyncDisposableStack();
  try {
    const folder = stack.use(scratchFolder());
    const [port, redisPort] = [await freePort(), await freePort()];
    const [ckan, cache] = [new ServerProcess(), new ServerProcess()];
    const postgres = stack.use(await TestPostgres.start({ fsync: "off" }));
    const solr = stack.use(await startWebServer(answerAsSolr));
    stack.defer(() => Promise.all([ckan.stop("SIGKILL"), cache.stop("SIGKILL")]));
    await cache.start(
      [redis, "--bind", "127.0.0.1", "--port", `${redisPort}`, "--save", ""],
      () => isListening(redisPort),
      { cwd: folder.path },
    );
    for (const sql of ["CREATE DATABASE ckan", "CREATE DATABASE datastore", "CREATE USER reader PASSWORD 'reader'"])
      await postgres.query(sql);
    const settings = {
      use: "egg:ckan",
      SECRET_KEY: "a key for the tests, and long enough to sign with",
      "sqlalchemy.url": postgres.urlOf("ckan"),
      "ckan.datastore.write_url": postgres.urlOf("datastore"),
      "ckan.datastore.read_url": postgres.urlOf("datastore", "reader:reader"),
      "ckan.redis.url": `redis://127.0.0.1:${redisPort}/0`,
      solr_url: `http://127.0.0.1:${solr.port}/solr/ckan`,
      "ckan.site_url": `http://127.0.0.1:${port}`,
      "ckan.plugins": "datastore",
      "ckan.storage_path": folder.path,
      "ckan.i18n_directory": folder.path,
    };
    const lines = Object.entries(settings).map(([name, value]) =>
      `${name} = ${value}`.replace("postgres://", "postgresql://"),
    );
    const file = join(folder.path, "ckan.ini");
    writeFileSync(file, ["[app:main]", ...lines, ""].join("\n"));
    const launcher = fileURLToPath(new URL("ckan_server.py", import.meta.url));
    await ckan.start(
      [python, launcher, file, `${port}`],
      () => /tokens .*\n/.test(ckan.log) && isListening(port),
      { cwd: folder.path },
      180_000,
    );
    const tokens = JSON.parse(/tokens (.*)/.exec(ckan.log)[1]);

    async function action(name: string, input: object) {
      const headers = { "content-type": "application/json", authorization: tokens.admin };
      const response = await fetch(`http://127.0.0.1:${port}/api/3/action/${name}`, {
        method: "POST",
        headers,
        body: stringifyJson(input),
      });
      const text = await response.text();
      if (!response.ok) throw new Error(`${name}: ${text}`);
      return parseJson(text).result;
    }

    return { port, tokens, postgres, action, server: ckan, remove: () => stack.disposeAsync() };
  } catch (error) {
    await stack.disposeAsync();
    throw error;
  }
}
