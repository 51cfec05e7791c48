// The digits that a JSON text has for a number, since a double holds too few for an epoch with nanoseconds.

export type Spelling = (number: number) => string;

const LONG_FRACTION = /\d{10}\.\d{7}|\d{13}\.\d{4}/;
const EPOCH = /\b\d{10,16}\.\d{1,30}\b/g;
const EPOCH_HERE = /\d+\.\d+/y;
const SEARCHED_AT_ONCE = 2 ** 17;
/** More than the longest literal, so that one of two neighbouring stretches has it whole. */
const OVERLAP = 64;
const LISTED_AT_ONCE = 10_000;

export function spellingIn(text: string): Spelling {
  let spellings: Map<number, string> | undefined;
  return (number) => {
    spellings ??= new Map((LONG_FRACTION.test(text) ? text.match(EPOCH) : [])?.map((each) => [Number(each), each]));
    return spellings.get(number) ?? String(number);
  };
}

/** A hash table of places in the text. A Map of a million literals would take 150 MB. */
class Literals {
  private readonly places: Uint32Array;
  private readonly bits = new DataView(new ArrayBuffer(8));

  constructor(
    private readonly text: string,
    count: number,
  ) {
    this.places = new Uint32Array(2 * count + 1);
  }

  /** No number starts a long document, so the place 0 marks a free slot. */
  private literalAt(place = 0): string | undefined {
    EPOCH_HERE.lastIndex = place;
    return place > 0 ? EPOCH_HERE.exec(this.text)?.[0] : undefined;
  }

  private slotOf(number: number): number {
    const { bits, places } = this;
    bits.setFloat64(0, number);
    let slot = (Math.imul(bits.getInt32(0), 0x9e3779b1) ^ Math.imul(bits.getInt32(4), 0x85ebca6b)) >>> 0;
    for (slot %= places.length; places[slot] && Number(this.literalAt(places[slot])) !== number; ) {
      slot = (slot + 1) % places.length;
    }
    return slot;
  }

  add(place: number): void {
    this.places[this.slotOf(Number(this.literalAt(place)))] = place;
  }

  spell: Spelling = (number) => this.literalAt(this.places[this.slotOf(number)]) ?? String(number);
}

/** The same as `spellingIn`, in steps. */
export function* spellingInLong(text: string): Generator<undefined, Spelling> {
  const places: number[] = [];
  for (let start = 0; start < text.length; start += SEARCHED_AT_ONCE) {
    const stretch = text.slice(start, start + SEARCHED_AT_ONCE + OVERLAP);
    if (LONG_FRACTION.test(stretch)) for (const { index } of stretch.matchAll(EPOCH)) places.push(start + index);
    yield;
  }
  if (places.length === 0) return String;
  const literals = new Literals(text, places.length);
  for (const [count, place] of places.entries()) {
    literals.add(place);
    if (count % LISTED_AT_ONCE === 0) yield;
  }
  return literals.spell;
}
