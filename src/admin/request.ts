import type { Context } from "hono";
import { HTTPException } from "hono/http-exception";
import * as v from "valibot";

export function refuse(status: 400 | 404 | 409 | 503, message: string): never {
  throw new HTTPException(status, { message });
}

/** An unknown parameter is an error, since a misspelt filter would otherwise purge everything. */
export function readQuery<Entries extends v.ObjectEntries>(context: Context, entries: Entries) {
  const query = context.req.query();
  const unknown = Object.keys(query).find((name) => !Object.hasOwn(entries, name));
  if (unknown !== undefined) refuse(400, `unknown parameter "${unknown}": use ${Object.keys(entries).join(", ")}`);
  const result = v.safeParse(v.object(entries), query);
  if (result.success) return result.output;
  const [issue] = result.issues;
  const problem = issue.input === undefined ? "it is missing" : `expected ${issue.message}`;
  return refuse(400, `cannot read "${v.getDotPath(issue)}": ${problem}`);
}
