// A stand-in for a libSQL server: the part of Hrana 2 over HTTP that the client uses, on a real libSQL file.
import Database from "libsql";
import { startWebServer } from "./web-server.ts";

const fromWire = ({ type, value }) => (type === "null" ? null : type === "integer" ? BigInt(value) : value);

function toWire(value: unknown) {
  if (value === null) return { type: "null" };
  if (typeof value === "bigint") return { type: "integer", value: String(value) };
  return { type: typeof value === "number" ? "float" : "text", value };
}

export async function startHrana(path: string, token: string) {
  const database = new Database(path);
  database.exec("PRAGMA journal_mode = WAL; PRAGMA busy_timeout = 5000");

  function execute({ sql, sql_id, args }, texts: Map<number, string>) {
    const statement = database.prepare(sql ?? texts.get(sql_id)).safeIntegers(true);
    const cols = statement.columns().map(({ name }) => ({ name }));
    const values = args.map(fromWire);
    if (cols.length === 0) return { cols, rows: [], affected_row_count: Number(statement.run(values).changes) };
    const rows = statement.raw(true).all(values);
    return { cols, rows: rows.map((row) => row.map(toWire)), affected_row_count: 0 };
  }

  function batch(steps, texts: Map<number, string>) {
    const result = { step_results: steps.map(() => null), step_errors: steps.map(() => null) };
    const holds = ({ type, step, cond }) => (type === "not" ? !holds(cond) : result.step_results[step] !== null);
    steps.forEach(({ condition, stmt }, index) => {
      try {
        if (!condition || holds(condition)) result.step_results[index] = execute(stmt, texts);
      } catch (error) {
        // As the real server does, it gives only the primary code, and calls a plain error unknown.
        const code = /^SQLITE_[A-Z]+/.exec(error.code)?.[0].replace("SQLITE_ERROR", "SQLITE_UNKNOWN");
        result.step_errors[index] = { message: `SQLite error: ${error.message}`, code };
      }
    });
    return result;
  }

  return await startWebServer((request, body, response) => {
    const reply = (status: number, json: object) =>
      response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(json));
    if (request.headers.authorization !== `Bearer ${token}`) return reply(401, { error: "Unauthorized" });
    if (request.url !== "/v2/pipeline") return reply(404, {});
    const texts = new Map();
    const results = JSON.parse(body.toString()).requests.map(({ type, ...rest }) => {
      if (type === "store_sql") texts.set(rest.sql_id, rest.sql);
      return { type: "ok", response: { type, result: type === "batch" ? batch(rest.batch.steps, texts) : undefined } };
    });
    return reply(200, { baton: null, base_url: null, results });
  });
}
