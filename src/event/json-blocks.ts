// JSON of tens of MB, written a block at a time. As one text it would take up to five times that, and hold up others.

import { collectAfter } from "../base/collector.ts";
import type { Value } from "./event.ts";
import { stringifyAround, stringifyJson } from "./json.ts";
import { packedChunks } from "./packed.ts";
import { valueBytes } from "./size.ts";

const BLOCK_CHARACTERS = 2 ** 18;
const LONG_TEXT = 256;
const MAY_NEED_ESCAPE = /[^ !#-[\]-\uffff]/;

/** It never cuts between the halves of a character. */
function* slicesOf(text: string): Generator<string> {
  for (let start = 0, end = 0; start < text.length; start = end) {
    end = start + BLOCK_CHARACTERS;
    if ((text.codePointAt(end - 1) ?? 0) > 0xffff) end++;
    yield text.slice(start, end);
  }
}

function* chunksOf(long: Value): Generator<string> {
  if (typeof long === "bigint") return yield String(long);
  if (typeof long !== "string") return yield* packedChunks(long) ?? [];
  yield '"';
  for (const slice of slicesOf(long)) yield MAY_NEED_ESCAPE.test(slice) ? JSON.stringify(slice).slice(1, -1) : slice;
  yield '"';
}

/** The text of `stringifyReversibly`. `write` may write the packed values and long texts in another way. */
export function* jsonChunks(value: unknown, write: (long: Value) => Iterable<string> = chunksOf): Generator<string> {
  const { between, apart } = stringifyAround(value, LONG_TEXT);
  for (const [index, text] of between.entries()) {
    if (index > 0) yield* write(apart[index - 1] as Value);
    yield text;
  }
}

/** At least so much of the value's JSON, or all of it. */
export function jsonStart(value: Value, characters: number): string {
  if (valueBytes(value) < BLOCK_CHARACTERS) return stringifyJson(value);
  let start = "";
  for (const chunk of jsonChunks(value)) {
    start += chunk.slice(0, characters);
    if (start.length >= characters) break;
  }
  return start;
}

/** The texts as UTF-8, in blocks of a few hundred KB. */
export function* inBlocks(...texts: Iterable<string>[]): Generator<Buffer> {
  let gathered = "";
  for (const slice of Iterator.from(texts).flatMap((chunks) => Iterator.from(chunks).flatMap(slicesOf))) {
    gathered += slice;
    if (gathered.length < BLOCK_CHARACTERS) continue;
    collectAfter(gathered.length);
    yield Buffer.from(gathered);
    gathered = "";
  }
  yield Buffer.from(gathered);
}
