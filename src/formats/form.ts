// Readings as `name=value&…`, in the body or, when there is none, in the query string.

import { Buffer } from "node:buffer";
import { decodeText } from "../base/encoding.ts";
import { atOnce, type Pausing } from "../base/turns.ts";
import type { Value } from "../event/event.ts";
import { Refusal } from "../event/message.ts";
import type { DecodeContext } from "./context.ts";
import type { Format } from "./format.ts";
import { plainAddress } from "./input.ts";
import { RECORD_OPTIONS, SHAPE_OPTIONS } from "./input-options.ts";
import { json } from "./json.ts";
import { isTimeName } from "./json-record.ts";
import { checkAttributeCount, MAX_ATTRIBUTES } from "./limits.ts";
import { DONE, type Steps } from "./steps.ts";
import { contentType, isBlank, statedEncoding } from "./text.ts";
import { withUniqueNames } from "./values.ts";

const UNESCAPED_AT_ONCE = 2 ** 20;

function looksLikeForm(text: string): boolean {
  return text.split("&", MAX_ATTRIBUTES).every((field) => /^[^=\s]+=[^=\s]*$/.test(field));
}

/** A part of a field at a time. It is cut before an escape, and so never inside one. */
function* unescapedBytes(ascii: string): Pausing<Buffer> {
  const blocks: Buffer[] = [];
  for (let start = 0, end = 0; start < ascii.length; start = end) {
    if (start > 0) yield;
    end = (ascii.indexOf("%", start + UNESCAPED_AT_ONCE) + 1 || ascii.length + 1) - 1;
    blocks.push(Buffer.from(unescape(ascii.slice(start, end).replaceAll("+", " ")), "latin1"));
  }
  return Buffer.concat(blocks);
}

function* fieldsIn(text: string, { message, input }: DecodeContext): Pausing<[string, string][]> {
  const encoding = statedEncoding(message, input.options.encoding);
  // Escapes are bytes in the message's encoding, while URLSearchParams takes them all for UTF-8.
  function* decoded(part: string): Pausing<string> {
    if (!/[%+]/.test(part)) return part;
    if (!/%[89a-f]/i.test(part) || /[^ -~]|%u/.test(part)) return new URLSearchParams(`v=${part}`).get("v") ?? "";
    return decodeText(yield* unescapedBytes(part), encoding);
  }
  const fields: [string, string][] = [];
  for (const [, name = "", content = ""] of text.matchAll(/(?=[^&])([^&=]*)=?([^&]*)/g)) {
    checkAttributeCount(fields.push([yield* decoded(name), yield* decoded(content)]));
  }
  return fields;
}

/** Leaves `i` and `t` their usual meaning only where they can have it, since `t=21.5` is a temperature. */
function takeQueryFields(context: DecodeContext): [string, string][] {
  const { query, input, message } = context;
  // Some weather stations add their readings to the path with "&", and no "?".
  const start = query
    ? plainAddress(message).length
    : message.kind === "path"
      ? message.address.search(/&[^/&=]+=/)
      : -1;
  if (start < 0) return [];
  const isTime =
    input.options.fields.time !== false &&
    context.times.readIfValid(context.queryTimeText(), "", "guessed") !== undefined;
  const isId = !!query && !input.fields.entityId && !context.template("entityId");
  if (!isTime) query?.delete("t");
  const fields = atOnce(fieldsIn(message.address.slice(start + 1), context));
  return fields.filter(([name]) => !(name === "t" && isTime) && !(name === "i" && isId));
}

function* readForm(text: string, context: DecodeContext): Steps {
  const body = text.trim();
  if (/^[[{<]/.test(body) || (body !== "" && !body.includes("="))) {
    throw new Refusal('the body is not a form of name=value fields: check "format"');
  }
  const fields = isBlank(body) ? takeQueryFields(context) : yield* fieldsIn(body.replace(/^\?/, ""), context);
  const { usedPaths, options } = context.input;
  const named = withUniqueNames(fields.map(([name, content]) => ({ name, content })));
  const members: [string, Value][] = [];
  for (const { name, content } of named) {
    const value = yield* context.bareInSteps(name, content);
    // As a number, a long epoch would lose its last digits.
    const mayBeTime =
      options.fields.time === undefined &&
      isTimeName(name) &&
      (typeof value !== "number" || String(value) !== content.trim());
    members.push([name, usedPaths.includes(name) || mayBeTime ? content.trim() || null : value]);
    if (context.isPauseDue(content.length)) yield;
  }
  yield* json.readDocument?.(Object.fromEntries(members), context, String) ?? DONE;
}

export const form: Format = {
  name: "form",
  uses: [...RECORD_OPTIONS, ...SHAPE_OPTIONS, "keepText"],
  fitsText: ([line = "", next], message) =>
    !next && contentType(message) === "application/x-www-form-urlencoded" && looksLikeForm(line.trim()),
  readText: readForm,
};
