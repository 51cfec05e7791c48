// One attribute's values over the events of a batch. Every value comes back exactly as it went in.
import type { Value } from "../../event/event.ts";
import { expect, type Packer, packedBits, type Unpacker } from "./packing.ts";

/** How a value travels. A column that has several ways is `MIXED`, and lists the way of each value. */
const [SCALED, WORD, FLOAT32, FLOAT64, JSON_LINE, MIXED] = [0, 1, 2, 3, 4, 5];

const SCALES = [1, 10, 100, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9];
const LARGEST_SCALED = 2 ** 49;
const MOST_WORDS = 64;
const LONGEST_WORD = 40;
const WORD_BYTES = 100;

/** What both ends remember of a column. */
export interface Column {
  /** Its place in each row's `last`. */
  slot: number;
  /** The short texts, booleans and nulls that it has had, which then travel as their index. */
  words: Value[];
}

/** The entity that a value belongs to. */
export interface Row {
  /** For each column, the last of its numbers that was scaled. */
  last: number[];
}

export const wordBytes = ({ words }: Column) => WORD_BYTES * words.length;

function isWord(value: Value): boolean {
  return typeof value === "string" ? value.length <= LONGEST_WORD : value === null || typeof value === "boolean";
}

function fits(number: number, scale: number): boolean {
  const scaled = Math.round(number * scale);
  return Math.abs(scaled) < LARGEST_SCALED && scaled / scale === number && !Object.is(number, -0);
}

function decimalsFor(values: readonly Value[]): number {
  let decimals = 0;
  for (const value of values) {
    if (typeof value !== "number" || fits(value, SCALES[decimals] as number)) continue;
    const needed = SCALES.findIndex((scale) => fits(value, scale));
    decimals = Math.max(decimals, needed);
  }
  return decimals;
}

/** The entity's last value, or else the column's. */
function prediction({ last }: Row, slot: number, scale: number, previous: number): number {
  const scaled = Math.round((last[slot] ?? Number.NaN) * scale);
  return Math.abs(scaled) < LARGEST_SCALED ? scaled : previous;
}

function wayOf(value: Value, scale: number, words: Value[]): number {
  if (typeof value === "number") return fits(value, scale) ? SCALED : Math.fround(value) === value ? FLOAT32 : FLOAT64;
  if (!isWord(value)) return JSON_LINE;
  if (words.length < MOST_WORDS && !words.includes(value)) words.push(value);
  return words.includes(value) ? WORD : JSON_LINE;
}

/** `values` is not empty, and `rows` has an item for each. */
export function writeColumn(out: Packer, { slot, words }: Column, values: readonly Value[], rows: readonly Row[]) {
  const decimals = decimalsFor(values);
  const scale = SCALES[decimals] as number;
  const knownWords = words.length;
  const ways = values.map((value) => wayOf(value, scale, words));
  const [scaled, steps, indexes]: [number[], number[], number[]] = [[], [], []];
  for (const [at, value] of values.entries()) {
    if (ways[at] === WORD) indexes.push(words.indexOf(value));
    if (ways[at] !== SCALED) continue;
    const [row, integer] = [rows[at] as Row, Math.round((value as number) * scale)];
    steps.push(integer - prediction(row, slot, scale, scaled.at(-1) ?? 0));
    scaled.push(integer);
    row.last[slot] = value as number;
  }
  // Steps suit counters and slow signals, and the numbers themselves suit noise.
  const usesSteps = packedBits(steps) <= packedBits(scaled);
  const way = ways.every((each) => each === ways[0]) ? (ways[0] as number) : MIXED;
  out.count((way * SCALES.length + decimals) * 2 + Number(usesSteps));
  if (way === MIXED) out.integers(ways);
  out.integers(usesSteps ? steps : scaled);
  out.integers(indexes);
  // New words come in the order of their first use, which is how the reader knows of them.
  for (const word of words.slice(knownWords)) out.json(word);
  for (const [at, value] of values.entries()) {
    if (ways[at] === JSON_LINE) out.json(value);
    else if (ways[at] === FLOAT32 || ways[at] === FLOAT64) out.float(value as number, ways[at] === FLOAT32 ? 4 : 8);
  }
}

export function readColumn(input: Unpacker, { slot, words }: Column, rows: readonly Row[]): Value[] {
  const head = input.count((MIXED + 1) * SCALES.length * 2 - 1);
  const [way, usesSteps] = [Math.floor(head / 2 / SCALES.length), head % 2 === 1];
  const scale = SCALES[(head >> 1) % SCALES.length] as number;
  const ways = way === MIXED ? input.integers(rows.length) : rows.map(() => way);
  const integers = input.integers(ways.filter((each) => each === SCALED).length);
  const indexes = input.integers(ways.filter((each) => each === WORD).length);
  for (const index of indexes) {
    expect(index >= 0 && index <= words.length && index < MOST_WORDS, "a word is unknown");
    if (index < words.length) continue;
    const word = input.json();
    expect(isWord(word), "a word is too long");
    words.push(word);
  }
  let [integersRead, indexesRead, previous] = [0, 0, 0];
  return rows.map((row, at) => {
    if (ways[at] === WORD) return words[indexes[indexesRead++] as number] as Value;
    if (ways[at] === JSON_LINE) return input.json();
    if (ways[at] === FLOAT32 || ways[at] === FLOAT64) return input.float(ways[at] === FLOAT32 ? 4 : 8);
    expect(ways[at] === SCALED, "a value is of an unknown kind");
    previous = (integers[integersRead++] as number) + (usesSteps ? prediction(row, slot, scale, previous) : 0);
    expect(Math.abs(previous) < LARGEST_SCALED, "a number is out of range");
    row.last[slot] = previous / scale;
    return previous / scale;
  });
}
