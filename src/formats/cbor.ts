// CBOR as the values that JSON has. Built from the library's tokens, since only they tell how wide a float was.

import { Buffer } from "node:buffer";
import { SequenceEvents } from "cbor2/decoder";
import { errorText } from "../base/errors.ts";
import type { Pausing } from "../base/turns.ts";
import type { Value, ValueObject } from "../event/event.ts";
import type { Run } from "../event/json-run.ts";
import { Refusal } from "../event/message.ts";
import { MOST_UNPACKED_VALUES, packedText } from "../event/packed.ts";
import { packed, runOf, runOfOne } from "../event/packing.ts";
import { checkDigitCount, exactInteger, finiteOrNull } from "../event/values.ts";
import { nameText } from "./context.ts";
import { LongStrings } from "./inner-json.ts";
import { checkNesting, checkValueCount } from "./limits.ts";
import { type Document, LongList, type Steps } from "./steps.ts";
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

const TOKENS_AT_ONCE = 2000;
/** A shorter message's array is read whole. */
const LONG_BYTES = 2 ** 16;

class Tokens extends SequenceEvents {
  /** How many of those read are held as objects. */
  unpacked = 0;
  readonly strings = new LongStrings();
  private count = 0;
  private pauseAt = TOKENS_AT_ONCE;

  override read() {
    // A member of a map is two tokens.
    checkValueCount(++this.count / 2);
    this.unpacked++;
    return super.read();
  }

  isPauseDue(): boolean {
    if (this.count < this.pauseAt) return false;
    this.pauseAt = this.count + TOKENS_AT_ONCE;
    return true;
  }
}

function hasMore(tokens: Tokens, count: number, length: unknown): boolean {
  if (length !== Number.POSITIVE_INFINITY) return count < Number(length);
  const [major, info] = tokens.peek() ?? [];
  if (major !== MAJOR.simple || info !== INDEFINITE) return true;
  tokens.read();
  return false;
}

function* readPieces<T>(tokens: Tokens): Pausing<T[]> {
  const pieces: T[] = [];
  while (hasMore(tokens, 0, Number.POSITIVE_INFINITY)) {
    pieces.push(tokens.read()?.[2] as T);
    if (tokens.isPauseDue()) yield;
  }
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

/** An array's elements or a map's members. Once they are many, they are turned into text a run at a time. */
function* readMembers(tokens: Tokens, isArray: boolean, length: unknown, depth: number): Pausing<Value> {
  const runs: Run[] = [];
  let members: Value[] = [];
  // A copy has no spare room, which would be most of the memory of many small arrays.
  const gathered = (): Value[] | ValueObject =>
    isArray ? members.slice() : Object.fromEntries(members as [string, Value][]);
  const before = tokens.unpacked;
  for (let count = 0; hasMore(tokens, count, length); count++) {
    const first = yield* readItem(tokens, depth);
    if (!isArray && typeof first === "object") throw new Error("a map key is neither text nor a number");
    const value = isArray ? first : yield* readItem(tokens, depth);
    if (runs.length > 0 && packedText(value)) {
      if (members.length > 0) runs.push(runOf(gathered()));
      runs.push(runOfOne(isArray ? undefined : String(first), value));
      members = [];
    } else members.push(isArray ? value : [String(first), value]);
    if (tokens.unpacked - before < (runs.length > 0 ? TOKENS_AT_ONCE : MOST_UNPACKED_VALUES)) continue;
    if (members.length > 0) runs.push(runOf(gathered()));
    [members, tokens.unpacked] = [[], before];
  }
  if (runs.length === 0) return gathered();
  return packed(isArray, members.length > 0 ? [...runs, runOf(gathered())] : runs);
}

function* readItem(tokens: Tokens, depth: number): Pausing<Value> {
  if (tokens.isPauseDue()) yield;
  const [major, info, content] = tokens.read() ?? [];
  if (major === MAJOR.array || major === MAJOR.map || major === MAJOR.tag) checkNesting(depth + 1);
  switch (major) {
    case MAJOR.bytes:
      return base64(content instanceof Uint8Array ? content : Buffer.concat(yield* readPieces<Uint8Array>(tokens)));
    case MAJOR.text: {
      const text = typeof content === "string" ? content : (yield* readPieces<string>(tokens)).join("");
      if (text.length > LONG_BYTES) yield* tokens.strings.prepare(text);
      return text;
    }
    case MAJOR.array:
    case MAJOR.map:
      return yield* readMembers(tokens, major === MAJOR.array, content, depth + 1);
    case MAJOR.tag:
      return tagged(Number(content), yield* readItem(tokens, depth + 1));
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

function* readElements(tokens: Tokens, length: unknown): Generator<Value | undefined> {
  for (let count = 0; hasMore(tokens, count, length); count++) yield yield* readItem(tokens, 1);
}

/** Reads each item of a CBOR sequence, which is usually just one. */
export function* readCbor(bytes: Uint8Array, readDocument: (document: Document) => Steps): Steps {
  const tokens = new Tokens(bytes);
  using _strings = tokens.strings;
  try {
    for (let next = tokens.peek(); next; next = tokens.peek()) {
      const length = next[0] === MAJOR.array && bytes.length > LONG_BYTES ? Number(tokens.read()?.[2]) : undefined;
      yield* readDocument(
        length === undefined
          ? yield* readItem(tokens, 0)
          : new LongList(undefined, length, readElements(tokens, length)),
      );
    }
  } catch (error) {
    if (error instanceof Refusal) throw error;
    throw new Refusal(`invalid CBOR: ${error instanceof RangeError ? "it is cut off" : errorText(error)}`);
  }
}
