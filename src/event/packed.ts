// A packed value is an array or object that stays JSON text. As objects, millions of small values would take thirty times
// the memory, and seconds to parse and to write again. Code that looks inside needs to know nothing of this, since each
// member is parsed as it is asked for. It can't be changed.
import type { Value, ValueObject } from "./event.ts";

/** Once a document has given this many values as objects, its further long arrays and objects are packed. */
export const MOST_UNPACKED_VALUES = 100_000;
/** A longer member is packed in turn, since an event may keep thousands of them. */
const LONGEST_PARSED_MEMBER = 256;
const [QUOTE, BACKSLASH, COMMA] = [0x22, 0x5c, 0x2c];
const [OPEN_ARRAY, CLOSE_ARRAY, OPEN_OBJECT, CLOSE_OBJECT] = [0x5b, 0x5d, 0x7b, 0x7d];
const NAME = /^"[^"\\]*(?:\\.[^"\\]*)*"/;
const INDEX = /^(?:0|[1-9]\d*)$/;

type Parser = (text: string) => Value;

/** The places of the two brackets, and of the commas between the members. */
function separatorsOf(text: string): number[] {
  const separators = [0];
  let [depth, isInString] = [0, false];
  for (let at = 1; at < text.length - 1; at++) {
    const code = text.charCodeAt(at);
    if (code === QUOTE) isInString = !isInString;
    else if (isInString) at += code === BACKSLASH ? 1 : 0;
    else if (code === OPEN_ARRAY || code === OPEN_OBJECT) depth++;
    else if (code === CLOSE_ARRAY || code === CLOSE_OBJECT) depth--;
    else if (code === COMMA && depth === 0) separators.push(at);
  }
  if (text.length > 2) separators.push(text.length - 1);
  return separators;
}

class Members implements ProxyHandler<object> {
  private scanned: number[] | undefined;
  private indexByName: Map<string, number> | undefined;
  /** A long member is often asked for several times in a row, and would be scanned each time. */
  private last: { index: number; value: Value } | undefined;

  constructor(
    private readonly isArray: boolean,
    readonly text: string,
    private readonly parse: Parser,
  ) {}

  private get separators(): number[] {
    this.scanned ??= separatorsOf(this.text);
    return this.scanned;
  }

  get count(): number {
    return this.separators.length - 1;
  }

  /** Of a name that occurs twice, the later one counts. */
  private get names(): Map<string, number> {
    if (this.indexByName) return this.indexByName;
    this.indexByName = new Map();
    for (let index = 0; index < this.count; index++) this.indexByName.set(JSON.parse(this.nameAt(index)), index);
    return this.indexByName;
  }

  private memberAt(index: number): string {
    return this.text.slice((this.separators[index] as number) + 1, this.separators[index + 1]);
  }

  private nameAt(index: number): string {
    return NAME.exec(this.memberAt(index))?.[0] ?? "";
  }

  private valueAt(index: number): Value {
    if (this.last?.index === index) return this.last.value;
    const text = this.memberAt(index).slice(this.isArray ? 0 : this.nameAt(index).length + 1);
    if (text.length <= LONGEST_PARSED_MEMBER || (text[0] !== "[" && text[0] !== "{")) return this.parse(text);
    this.last = { index, value: pack(text[0] === "[", text, this.parse) };
    return this.last.value;
  }

  private indexOf(key: string | symbol): number | undefined {
    if (typeof key === "symbol") return undefined;
    if (this.isArray) return INDEX.test(key) && Number(key) < this.count ? Number(key) : undefined;
    if (this.indexByName) return this.indexByName.get(key);
    // A search of the text is far cheaper than a list of millions of names, and more so without the opening quote.
    const sought = `${JSON.stringify(key).slice(1)}:`;
    let [found, index] = [undefined as number | undefined, 0];
    for (let at = this.text.indexOf(sought); at >= 0; at = this.text.indexOf(sought, at + 1)) {
      while ((this.separators[index] as number) < at - 2) index++;
      if (this.separators[index] === at - 2) found = index;
    }
    return found;
  }

  *entries(): Generator<[string, Value], undefined> {
    for (let index = 0; index < this.count; index++) {
      yield [this.isArray ? String(index) : JSON.parse(this.nameAt(index)), this.valueAt(index)];
    }
  }

  get(empty: object, key: string | symbol): unknown {
    if (key === "length" && this.isArray) return this.count;
    const index = this.indexOf(key);
    if (index !== undefined) return this.valueAt(index);
    // JSON.stringify refuses a bigint, and so leaves this value to `stringifyReversibly` without going through it.
    return key === "toJSON" ? () => 0n : Reflect.get(empty, key);
  }

  has(empty: object, key: string | symbol): boolean {
    return key in empty || this.indexOf(key) !== undefined;
  }

  ownKeys(): string[] {
    if (!this.isArray) return [...this.names.keys()];
    return [...Array.from({ length: this.count }, (_, index) => String(index)), "length"];
  }

  getOwnPropertyDescriptor(_empty: object, key: string | symbol): PropertyDescriptor | undefined {
    if (key === "length" && this.isArray) return { value: this.count, writable: true };
    const index = this.indexOf(key);
    return index === undefined ? undefined : { get: () => this.valueAt(index), enumerable: true, configurable: true };
  }

  defineProperty(): boolean {
    return false;
  }

  deleteProperty(): boolean {
    return false;
  }
}

const handlers = new WeakMap<object, Members>();

/** `text` is valid, and written as JSON.stringify writes. */
export function pack(isArray: boolean, text: string, parse: Parser): Value {
  const members = new Members(isArray, text, parse);
  const value = new Proxy(isArray ? [] : {}, members);
  handlers.set(value, members);
  return value as Value;
}

export const packedText = (value: unknown) => handlers.get(value as object)?.text;
export const packedCount = (value: object) => handlers.get(value)?.count;

/** Like Object.entries, which would take seconds and hundreds of MB to list a packed value of millions of members. */
export function entriesOf(value: ValueObject | Value[]): IteratorObject<[string, Value], undefined> {
  return handlers.get(value)?.entries() ?? Object.entries(value).values();
}
