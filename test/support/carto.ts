// A stand-in for CARTO's SQL API, written from its source, in front of a real PostGIS.
import { replyJson } from "../sinks/front.ts";
import { startWebServer } from "../sinks/web-server.ts";
import type { TestPostgres } from "./postgres.ts";

export const CARTO_KEY = "right-s3cret";

/** Use it with `await using`. `datasets` lists the tables that `cdb_cartodbfytable` was called for. */
export async function startCarto(server: TestPostgres, database: string) {
  const setUp = `CREATE EXTENSION postgis; CREATE SCHEMA cartodb; CREATE TABLE cartodb.datasets (name text);
    CREATE FUNCTION cdb_cartodbfytable(text, regclass) RETURNS regclass LANGUAGE sql
      AS 'INSERT INTO cartodb.datasets VALUES ($2) RETURNING $2'; SELECT oid, typname FROM pg_type`;
  const typeNames = new Map((await server.query(setUp, [], database)).map(({ oid, typname }) => [oid, typname]));
  const web = await startWebServer(async ({ url }, body, response) => {
    const { pathname, searchParams } = new URL(url, "http://carto");
    if (pathname !== "/api/v2/sql") return replyJson(response, 404, { error: ["not found"] });
    if (searchParams.get("api_key") !== CARTO_KEY) return replyJson(response, 401, { error: ["Unauthorized"] });
    const { q } = JSON.parse(String(body));
    if (/\b(pg_catalog|information_schema|FROM pg_)/.test(q))
      return replyJson(response, 403, { error: ["system tables are forbidden"] });
    const client = await server.connect(database);
    try {
      const { rows, fields } = [await client.query(q)].flat().at(-1);
      const described = fields.map(({ name, dataTypeID }) => [name, { pgtype: typeNames.get(dataTypeID) }]);
      return replyJson(response, 200, { rows, fields: Object.fromEntries(described), total_rows: rows.length });
    } catch ({ message }) {
      return replyJson(response, message.includes("permission denied") ? 403 : 400, { error: [message] });
    } finally {
      await client.end();
    }
  });
  return {
    ...web,
    datasets: async () => (await server.query("TABLE cartodb.datasets", [], database)).map(({ name }) => name),
  };
}
