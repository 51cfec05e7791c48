// What the routes of the admin port share: reading parameters, refusing, and exact JSON.
import type { Context } from "hono";
import { HTTPException } from "hono/http-exception";
import * as v from "valibot";
import { stringifyJson } from "../../event/json.ts";

export type Query<Entries extends v.ObjectEntries> = v.InferOutput<v.ObjectSchema<Entries, undefined>>;

export const count = v.pipe(v.string(), v.regex(/^\d{1,15}$/, "a whole number"), v.transform(Number));

export function refuse(status: 400 | 404 | 409 | 503, message: string): never {
  throw new HTTPException(status, { message });
}

/** Keeps big integers exact. */
export function exactJson(context: Context, body: object): Response {
  return context.body(stringifyJson(body), 200, { "content-type": "application/json" });
}

export function knownName(kind: string, name: string, known: readonly string[]): string {
  if (known.includes(name)) return name;
  return refuse(404, `there is no ${kind} "${name}": the ${kind}s are ${known.join(", ")}`);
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
