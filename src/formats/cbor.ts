// CBOR as the values that JSON has. Built from the library's tokens, since only they tell how wide a float was.

import { Buffer } from "node:buffer";
import { SequenceEvents } from "cbor2/decoder";
import { errorText } from "../base/errors.ts";
import type { Value } from "../event/event.ts";
import { Refusal } from "../event/message.ts";
import { checkDigitCount, exactInteger, finiteOrNull } from "../event/values.ts";
import { nameText } from "./context.ts";
import { checkNesting, checkValueCount } from "./limits.ts";
import { base64, shortFloat } from "./values.ts";

const MAJOR = { bytes: 2, text: 3, array: 4, map: 5, tag: 6, simple: 7 };
const TAG = { bignum: 2, negativeBignum: 3, decimalFraction: 4 };
const FOUR_BYTES = 26;
const INDEFINITE = 31;

/** An array, a map, or the tag that marks CBOR. No UTF-8 text starts like these. */
export function startsLikeCbor(bytes: Uint8Array): boolean {
  const first = bytes[0] ?? 0;
  return (first >= 0x80 && first <= 0xbf) || (first === 0xd9 && bytes[1] === 0xd9 && bytes[2] === 0xf7);
}

class Tokens extends SequenceEvents {
  private count = 0;

  override read() {
    // A member of a map is two tokens.
    checkValueCount(++this.count / 2);
    return super.read();
  }
}

function hasMore(tokens: Tokens, count: number, length: unknown): boolean {
  if (length !== Number.POSITIVE_INFINITY) return count < Number(length);
  const [major, info] = tokens.peek() ?? [];
  if (major !== MAJOR.simple || info !== INDEFINITE) return true;
  tokens.read();
  return false;
}

function readPieces<T>(tokens: Tokens): T[] {
  const pieces: T[] = [];
  while (hasMore(tokens, 0, Number.POSITIVE_INFINITY)) pieces.push(tokens.read()?.[2] as T);
  return pieces;
}

function tagged(tag: number, content: Value): Value {
  if ((tag === TAG.bignum || tag === TAG.negativeBignum) && typeof content === "string") {
    const hex = Buffer.from(content, "base64").toString("hex");
    checkDigitCount(hex.length * Math.log10(16));
    const magnitude = BigInt(`0x0${hex}`);
    return exactInteger(tag === TAG.bignum ? magnitude : -1n - magnitude);
  }
  if (tag !== TAG.decimalFraction || !Array.isArray(content)) return content;
  const [exponent, mantissa] = content.map(nameText);
  return finiteOrNull(Number(`${mantissa}e${exponent}`));
}

function readMap(tokens: Tokens, length: unknown, depth: number): Value {
  const entries: [string, Value][] = [];
  while (hasMore(tokens, entries.length, length)) {
    const key = readItem(tokens, depth);
    if (typeof key === "object") throw new Error("a map key is neither text nor a number");
    entries.push([String(key), readItem(tokens, depth)]);
  }
  return Object.fromEntries(entries);
}

function readItem(tokens: Tokens, depth: number): Value {
  const [major, info, content] = tokens.read() ?? [];
  if (major === MAJOR.array || major === MAJOR.map || major === MAJOR.tag) checkNesting(depth + 1);
  switch (major) {
    case MAJOR.bytes:
      return base64(content instanceof Uint8Array ? content : Buffer.concat(readPieces<Uint8Array>(tokens)));
    case MAJOR.text:
      return typeof content === "string" ? content : readPieces<string>(tokens).join("");
    case MAJOR.array: {
      const items: Value[] = [];
      while (hasMore(tokens, items.length, content)) items.push(readItem(tokens, depth + 1));
      return items;
    }
    case MAJOR.map:
      return readMap(tokens, content, depth + 1);
    case MAJOR.tag:
      return tagged(Number(content), readItem(tokens, depth + 1));
    case MAJOR.simple:
      if (info === INDEFINITE) throw new Error("a break stands where a value belongs");
      if (typeof content === "number") return info === FOUR_BYTES ? shortFloat(content) : finiteOrNull(content);
      return typeof content === "boolean" ? content : null;
    case undefined:
      throw new RangeError("no more items");
    default:
      return exactInteger(BigInt(content as number | bigint));
  }
}

/** The items of a CBOR sequence, which is usually just one. */
export function readCbor(bytes: Uint8Array): Value[] {
  const tokens = new Tokens(bytes);
  const items: Value[] = [];
  try {
    while (tokens.peek()) items.push(readItem(tokens, 0));
    return items;
  } catch (error) {
    if (error instanceof Refusal) throw error;
    throw new Refusal(`invalid CBOR: ${error instanceof RangeError ? "it is cut off" : errorText(error)}`);
  }
}
