import type * as v from "valibot";
import { keyText } from "../base/document/document.ts";
import { validate } from "../base/document/validate.ts";
import { parseJson } from "../event/json.ts";
import { refuse } from "../protocols/http/request.ts";

/** Reads a request's JSON, or refuses it with all its mistakes. */
export function readBody<Schema extends v.GenericSchema>(schema: Schema, text: string): v.InferOutput<Schema> {
  let value: unknown;
  try {
    value = parseJson(text);
  } catch {
    refuse(400, "the request is not JSON");
  }
  const { output, mistakes = [] } = validate(schema, value);
  return output ?? refuse(400, mistakes.map(({ path, text }) => `"${keyText(path)}": ${text}`).join("; "));
}
