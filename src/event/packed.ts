// A packed value is an array or object that stays JSON text. As objects, millions of small values would take thirty times
// the memory, and seconds to parse and to write again. Code that looks inside needs to know nothing of this, since each
// member is parsed as it is asked for. It can't be changed.
import type { Value, ValueObject } from "./event.ts";
import { Run } from "./json-run.ts";

/** Once a document has given this many values as objects, its further long arrays and objects are packed. */
export const MOST_UNPACKED_VALUES = 100_000;
/** A member with more values or characters is packed in turn, since an event may keep thousands of them. */
const MOST_PARSED_VALUES = 16;
const LONGEST_PARSED_MEMBER = 4096;
/** Up to here, a run is parsed in one call where all its members are wanted. */
const LONGEST_PARSED_RUN = 2 ** 18;
const INDEX = /^(?:0|[1-9]\d*)$/;

type Parser = (text: string) => Value;
type Place = [run: Run, index: number];

/** Roughly how many values the text holds. It stops counting at `most`. */
export function valuesIn(text: string, most: number): number {
  const mark = /[[{,]/g;
  let count = 0;
  while (count < most && mark.test(text)) count++;
  return count;
}

function isWorthPacking(text: string): boolean {
  if ((text[0] !== "[" && text[0] !== "{") || text.length <= 2 * MOST_PARSED_VALUES) return false;
  return text.length > LONGEST_PARSED_MEMBER || valuesIn(text, MOST_PARSED_VALUES + 1) > MOST_PARSED_VALUES;
}

class Members implements ProxyHandler<object> {
  private counted: number | undefined;
  private placeByName: Map<string, Place> | undefined;
  /** A long member is often asked for several times in a row, and would be scanned each time. */
  private last: { run: Run; index: number; value: Value } | undefined;

  constructor(
    readonly isArray: boolean,
    readonly runs: readonly Run[],
    readonly parse: Parser,
    private chained?: string,
  ) {}

  /** Unlike `join`, adding strings copies nothing until the result is read. */
  get text(): string {
    this.chained ??= this.inBrackets(this.runs.reduce((all, { text }) => (all ? `${all},${text}` : text), ""));
    return this.chained;
  }

  get count(): number {
    this.counted ??= this.runs.reduce((sum, { count }) => sum + count, 0);
    return this.counted;
  }

  private inBrackets(members: string): string {
    return this.isArray ? `[${members}]` : `{${members}}`;
  }

  *chunks(): Generator<string> {
    yield this.isArray ? "[" : "{";
    for (const [index, { text, known }] of this.runs.entries()) {
      if (index > 0) yield ",";
      const inner = handlers.get(known.only?.value as object);
      if (inner && known.only?.name !== undefined) yield `${JSON.stringify(known.only.name)}:`;
      yield* inner?.chunks() ?? [text];
    }
    yield this.isArray ? "]" : "}";
  }

  *places(): Generator<Place, undefined> {
    for (const run of this.runs) for (let index = 0; index < run.count; index++) yield [run, index];
  }

  valueAt([run, index]: Place): Value {
    if (run.known.only) return run.known.only.value;
    if (this.last?.run === run && this.last.index === index) return this.last.value;
    const text = run.valueTextAt(index, this.isArray);
    if (!isWorthPacking(text)) return this.parse(text);
    this.last = { run, index, value: pack(text[0] === "[", text, this.parse) };
    return this.last.value;
  }

  /** Ordinary arrays or objects that together hold all its members. */
  *pieces(): Generator<Value[] | ValueObject, undefined> {
    for (const run of this.runs) {
      const isShort = !run.known.only && run.text.length <= LONGEST_PARSED_RUN;
      if (isShort) yield this.parse(this.inBrackets(run.text)) as Value[] | ValueObject;
      for (let start = 0, end = 1; !isShort && start < run.count; start = end++) {
        const fits = () => run.slice(start, end + 1).length <= LONGEST_PARSED_RUN / 4;
        while (end < run.count && fits()) end++;
        if (end > start + 1) yield this.parse(this.inBrackets(run.slice(start, end))) as Value[] | ValueObject;
        else yield this.isArray ? [this.valueAt([run, start])] : { [run.nameAt(start)]: this.valueAt([run, start]) };
      }
    }
  }

  /** Of a name that occurs twice, the later one counts. */
  private placeOf(key: string | symbol): Place | undefined {
    if (typeof key === "symbol" || (this.isArray && !INDEX.test(key))) return undefined;
    if (this.placeByName) return this.placeByName.get(key);
    let index = Number(key);
    for (const run of this.isArray ? this.runs : this.runs.toReversed()) {
      const found = this.isArray ? index : run.indexOf(key);
      if (found !== undefined && found < run.count) return [run, found];
      if (this.isArray) index -= run.count;
    }
    return undefined;
  }

  get(empty: object, key: string | symbol): unknown {
    if (key === "length" && this.isArray) return this.count;
    const place = this.placeOf(key);
    if (place) return this.valueAt(place);
    // Or `String` would go through all the elements, where code only asks whether the value is a time or a name.
    if (key === Symbol.toPrimitive) return () => this.inBrackets("…");
    // JSON.stringify refuses a bigint, and so leaves this value to `stringifyReversibly` without going through it.
    return key === "toJSON" ? () => 0n : Reflect.get(empty, key);
  }

  has(empty: object, key: string | symbol): boolean {
    return key in empty || this.placeOf(key) !== undefined;
  }

  ownKeys(): string[] {
    if (this.isArray) return [...Array.from({ length: this.count }, (_, index) => String(index)), "length"];
    this.placeByName ??= new Map(this.places().map((place) => [place[0].nameAt(place[1]), place]));
    return [...this.placeByName.keys()];
  }

  getOwnPropertyDescriptor(_empty: object, key: string | symbol): PropertyDescriptor | undefined {
    if (key === "length" && this.isArray) return { value: this.count, writable: true };
    const place = this.placeOf(key);
    return place && { get: () => this.valueAt(place), enumerable: true, configurable: true };
  }

  defineProperty(): boolean {
    return false;
  }

  deleteProperty(): boolean {
    return false;
  }
}

const handlers = new WeakMap<object, Members>();

/** No run may be empty. `text` is the whole, where the caller has it. */
export function packRuns(isArray: boolean, runs: readonly Run[], parse: Parser, text?: string): Value {
  const members = new Members(isArray, runs, parse, text);
  const value = new Proxy(isArray ? [] : {}, members);
  handlers.set(value, members);
  return value as Value;
}

/** `text` is valid, and written as JSON.stringify writes. */
export function pack(isArray: boolean, text: string, parse: Parser): Value {
  return packRuns(isArray, text.length > 2 ? [new Run(text.slice(1, -1))] : [], parse, text);
}

// Each of these gives undefined for a value that is not packed.
export const packedText = (value: unknown) => handlers.get(value as object)?.text;
export const packedCount = (value: unknown) => handlers.get(value as object)?.count;
export const packedRuns = (value: unknown) => handlers.get(value as object)?.runs;
export const packedChunks = (value: unknown) => handlers.get(value as object)?.chunks();
export const packedPieces = (value: unknown) => handlers.get(value as object)?.pieces();

export function memberCount(value: Value | undefined): number {
  return typeof value === "object" && value !== null ? (packedCount(value) ?? Object.keys(value).length) : 0;
}

/** Like Object.entries, which would take seconds and hundreds of MB to list a packed value of millions of members. */
export function entriesOf(value: ValueObject | Value[]): IteratorObject<[string, Value], undefined> {
  const members = handlers.get(value);
  if (!members) return Object.entries(value).values();
  const nameAt = ([run, index]: Place, count: number) => (members.isArray ? String(count) : run.nameAt(index));
  return members.places().map((place, count) => [nameAt(place, count), members.valueAt(place)]);
}
