// Parses a long JSON document in steps. One scan finds where it can be cut, and JSON.parse then takes a piece at a time.

import type { Value, ValueObject } from "../event/event.ts";
import {
  BACKSLASH,
  CLOSE_ARRAY,
  CLOSE_OBJECT,
  COMMA,
  NINE,
  OPEN_ARRAY,
  OPEN_OBJECT,
  QUOTE,
  ZERO,
} from "../event/json-codes.ts";
import type { Run } from "../event/json-run.ts";
import { MOST_UNPACKED_VALUES } from "../event/packed.ts";
import { packed, runOf, runOfOne } from "../event/packing.ts";
import { checkDigitCount } from "../event/values.ts";
import { InvalidJson, invalidJson, parseLoosely } from "./json-text.ts";
import { checkNesting, checkValueCount, quoted } from "./limits.ts";
import { type Spelling, spellingIn, spellingInLong } from "./spellings.ts";
import { type Document, type Envelope, LongList, type Steps } from "./steps.ts";
import { isBlank } from "./text.ts";

const PIECE_CHARACTERS = 2 ** 16;
/** The members before the list, the list, and those after it. */
const MOST_ENVELOPE_PIECES = 3;
const NOT_PLAIN = /[^ -[\]-\uffff]/;
const SCANNED_AT_ONCE = 2 ** 19;

/** Some members of an array or object, without the brackets. With `inner`, only the name of one member that is long itself. */
interface Piece {
  text: string;
  inner?: Outline;
}

/** An array or object as the scan finds it, or a long string. */
interface Outline {
  /** The string, with its quotes. */
  literal?: string;
  /** The array or object, once it is closed. */
  source?: string;
  isArray: boolean;
  start: number;
  commas: number;
  /** Roughly how many it holds, at all depths. Until it is closed, how many came before it. */
  values: number;
  pieces: Piece[];
  /** Where the text begins that is in no piece yet. */
  pieceStart: number;
  memberStart: number;
}

export function isLongJson(text: string): boolean {
  return text.length > 2 * PIECE_CHARACTERS && /^\s*[[{]/.test(text);
}

const unexpected = (text: string) => new InvalidJson(`invalid JSON: unexpected text at ${quoted(text.trim())}`);

/** Ends a piece at a comma or a closing bracket. */
function cut(outline: Outline, text: string, end: number): void {
  const piece = text.slice(outline.pieceStart, end);
  const followsInner = outline.pieceStart > outline.memberStart;
  if (followsInner && !isBlank(piece)) throw unexpected(piece);
  if (!followsInner) outline.pieces.push({ text: piece });
  outline.pieceStart = end + 1;
}

function attach(inner: Outline, outer: Outline, text: string, end: number): void {
  if (outer.pieceStart > outer.memberStart) throw unexpected(text.slice(inner.start));
  if (outer.pieceStart < outer.memberStart) cut(outer, text, outer.memberStart - 1);
  outer.pieces.push({ text: text.slice(outer.memberStart, inner.start), inner });
  outer.pieceStart = end + 1;
}

/** Within a piece it would be copied once more, to put brackets around it. A long name stays where it is. */
function attachString(outer: Outline, text: string, start: number, end: number): void {
  if (!outer.isArray && isBlank(text.slice(outer.memberStart, start))) return;
  const literal = text.slice(start, end + 1);
  attach(
    { literal, isArray: false, start, commas: 0, values: 0, pieces: [], pieceStart: 0, memberStart: 0 },
    outer,
    text,
    end,
  );
}

/** Checks the limits on the way. Undefined if the text is not a single array or object. */
function* outlineOf(text: string): Generator<undefined, Outline | undefined> {
  const open: Outline[] = [];
  let [digits, commas, values, stringStart, isInString] = [0, 0, 0, 0, false];
  for (let at = 0, pauseAt = SCANNED_AT_ONCE; at < text.length; at++) {
    if (at > pauseAt) {
      pauseAt += SCANNED_AT_ONCE;
      yield;
    }
    const code = text.charCodeAt(at);
    digits = !isInString && code >= ZERO && code <= NINE ? digits + 1 : 0;
    if (digits > 0) checkDigitCount(digits);
    else if (code === QUOTE) {
      isInString = !isInString;
      if (isInString) stringStart = at;
      else if (at - stringStart > PIECE_CHARACTERS) attachString(open.at(-1) as Outline, text, stringStart, at);
    } else if (isInString) at += code === BACKSLASH ? 1 : 0;
    else if (code === OPEN_ARRAY || code === OPEN_OBJECT) {
      const isArray = code === OPEN_ARRAY;
      const [pieceStart, memberStart] = [at + 1, at + 1];
      checkNesting(open.push({ isArray, start: at, commas: 0, values: values++, pieces: [], pieceStart, memberStart }));
    } else if (code === COMMA) {
      const outline = open[open.length - 1] as Outline;
      checkValueCount(++commas + 1);
      values++;
      if (outline.pieceStart > outline.memberStart || at - outline.pieceStart > PIECE_CHARACTERS)
        cut(outline, text, at);
      outline.commas++;
      outline.memberStart = at + 1;
    } else if (code === CLOSE_ARRAY || code === CLOSE_OBJECT) {
      const outline = open.pop() as Outline;
      const outer = open[open.length - 1];
      if (outline.isArray !== (code === CLOSE_ARRAY)) return undefined;
      if (outer && at - outline.start <= PIECE_CHARACTERS) continue;
      outline.source = text.slice(outline.start, at + 1);
      outline.values = values - outline.values;
      cut(outline, text, at);
      if (!outer) return isBlank(text.slice(at + 1)) ? outline : undefined;
      attach(outline, outer, text, at);
    }
  }
  return undefined;
}

export class PieceParser {
  /** Of the piece whose elements are being read. Times in other pieces may be the same as doubles, and yet differ. */
  spell: Spelling = String;
  private unpackedValues = 0;

  constructor(
    private readonly parseIfValid: (text: string) => Value | undefined,
    private readonly onLongString?: (text: string) => Steps,
  ) {}

  private parse(text: string, { isArray, commas }: Outline): Value {
    const whole = isArray ? `[${text}]` : `{${text}}`;
    const value = commas > 0 && isBlank(text) ? undefined : this.parseIfValid(whole);
    if (value === undefined) throw isBlank(text) ? unexpected(",") : invalidJson(whole);
    return value;
  }

  /** From the text before a long member. An element of an array has no name. */
  private nameIn(text: string, outline: Outline): string | undefined {
    if (!outline.isArray) return Object.keys(this.parse(`${text}{}`, outline) as ValueObject)[0] ?? "";
    if (!isBlank(text)) throw unexpected(text);
    return undefined;
  }

  /** The members in one piece, as an array or an object. */
  *members({ text, inner }: Piece, outline: Outline): Generator<undefined, Value> {
    if (!inner) return this.parse(text, outline);
    const name = this.nameIn(text, outline);
    const value = yield* this.whole(inner);
    return name === undefined ? [value] : { [name]: value };
  }

  /** An array of which only the first piece is parsed so far. */
  *list(outline: Outline): Generator<undefined, Pick<Envelope, "start" | "list">> {
    const start = (yield* this.members(outline.pieces[0] as Piece, outline)) as Value[];
    return { start, list: new LongList(start[0], start.length && outline.commas + 1, this.elements(outline, start)) };
  }

  /** Undefined unless the object's only long member is an array. */
  *envelope(outline: Outline): Generator<undefined, Envelope | undefined> {
    const [long, ...others] = outline.pieces.filter((piece) => piece.inner);
    if (!long?.inner?.isArray || others.length > 0 || outline.pieces.length > MOST_ENVELOPE_PIECES) return undefined;
    if (long.inner.pieces[0]?.inner) return undefined;
    const pieces = outline.pieces.map((piece) => (piece === long ? { text: `${long.text}[]` } : piece));
    const head = (yield* this.unpacked({ ...outline, pieces })) as ValueObject;
    const name = this.nameIn(long.text, outline) ?? "";
    const later = yield* this.unpacked({ ...outline, pieces: outline.pieces.slice(outline.pieces.indexOf(long) + 1) });
    // Of a member that occurs twice, the later one counts.
    if (Object.hasOwn(later as ValueObject, name)) return undefined;
    const { start, list } = yield* this.list(long.inner);
    return { head: { ...head, [name]: start }, start, list };
  }

  whole(outline: Outline): Generator<undefined, Value> {
    if (outline.literal) return this.string(outline.literal);
    const own = outline.pieces.reduce((values, { inner }) => values - (inner?.values ?? 0), outline.values);
    if (this.unpackedValues + own > MOST_UNPACKED_VALUES) return this.packed(outline);
    this.unpackedValues += own;
    return this.unpacked(outline);
  }

  private *string(literal: string): Generator<undefined, string> {
    // Without escapes it can share the document's memory.
    const text = NOT_PLAIN.test(literal) ? this.parseIfValid(literal) : literal.slice(1, -1);
    if (typeof text !== "string") throw invalidJson(literal);
    yield;
    yield* this.onLongString?.(text) ?? [];
    return text;
  }

  private *packed(outline: Outline): Generator<undefined, Value> {
    const runs: Run[] = [];
    for (const { text, inner } of outline.pieces) {
      const name = inner && this.nameIn(text, outline);
      if (inner) runs.push(runOfOne(name, yield* inner.literal ? this.string(inner.literal) : this.packed(inner)));
      else runs.push(runOf(this.parse(text, outline) as Value[] | ValueObject, text));
      yield;
    }
    return packed(
      outline.isArray,
      runs.filter(({ count }) => count > 0),
    );
  }

  private *unpacked(outline: Outline): Generator<undefined, Value> {
    const [items, object]: [Value[], ValueObject] = [[], {}];
    for (const piece of outline.pieces) {
      const members = yield* this.members(piece, outline);
      if (Array.isArray(members)) for (const item of members) items.push(item);
      // Plain assignment would take a member named __proto__ for the prototype.
      else Object.defineProperties(object, Object.getOwnPropertyDescriptors(members as ValueObject));
      yield;
    }
    return outline.isArray ? items : object;
  }

  /** The elements of an array whose first piece is parsed already. None is kept once it has been read. */
  *elements(outline: Outline, first: Value[]): Generator<Value | undefined> {
    for (const [index, piece] of outline.pieces.entries()) {
      const long = piece.inner?.source ?? piece.inner?.literal;
      this.spell = long ? yield* spellingInLong(long) : spellingIn(piece.text);
      this.unpackedValues = 0;
      yield* index === 0 ? first : ((yield* this.members(piece, outline)) as Value[]);
      yield;
    }
  }
}

interface LongJson {
  /** Try it before `document`. */
  envelope: Envelope | undefined;
  document(): Generator<undefined, Document>;
  spell: Spelling;
}

/** Undefined if the text is not one document. An array's later elements are parsed, or refused, only as they are read. */
export function* parseLongJson(
  text: string,
  onLongString: (text: string) => Steps,
): Generator<undefined, LongJson | undefined> {
  const outline = yield* outlineOf(text);
  if (!outline?.pieces[0]) return undefined;
  const parser = new PieceParser(parseLoosely, onLongString);
  return {
    envelope: outline.isArray ? undefined : yield* parser.envelope(outline),
    *document() {
      if (outline.isArray) return (yield* parser.list(outline)).list;
      parser.spell = yield* spellingInLong(text);
      return yield* parser.whole(outline);
    },
    spell: (number) => parser.spell(number),
  };
}

/** As one value, or undefined if the text is not JSON. */
export function* parseWhole(text: string, parser: PieceParser): Generator<undefined, Value | undefined> {
  try {
    const outline = yield* outlineOf(text);
    return outline && (yield* parser.whole(outline));
  } catch (error) {
    if (error instanceof InvalidJson) return undefined;
    throw error;
  }
}
