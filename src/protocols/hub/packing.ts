// The smallest parts of a batch: whole numbers, lists of them packed into bits, floats, and lines of JSON.
import type { Pausing } from "../../base/turns.ts";
import type { Value } from "../../event/event.ts";
import { stringifyReversibly } from "../../event/json.ts";

/** The bytes break the link's rules, which no cygnet does. */
export class Malformed extends Error {}

export function expect(isRight: unknown, fault: string): asserts isRight {
  if (!isRight) throw new Malformed(fault);
}

/** A list is packed in blocks, so that one outlier widens only its neighbours. */
const BLOCK = 64;
const MOST_BITS = 53;
/** More than a batch of several events has. */
const LONG_LINES_BYTES = 500_000;
const SHORT_LINE_BYTES = 100;

function* blocksOf(list: readonly number[]) {
  for (let start = 0; start < list.length; start += BLOCK) {
    const block = list.slice(start, start + BLOCK);
    const least = Math.min(...block);
    const range = Math.max(...block) - least;
    yield { block, least, bits: range === 0 ? 0 : range.toString(2).length };
  }
}

/** What `integers` would take for the list, without the blocks' heads. */
export function packedBits(list: readonly number[]): number {
  return blocksOf(list).reduce((sum, { block, bits }) => sum + block.length * bits, 0);
}

export class Packer {
  private readonly bytes: number[] = [];
  private readonly lines: string[] = [];

  /** Seven bits a byte, the lowest first. */
  count(whole: number): void {
    let rest = whole;
    for (; rest >= 128; rest = Math.floor(rest / 128)) this.bytes.push(128 + (rest % 128));
    this.bytes.push(rest);
  }

  /** Each below 2^51 either way. A block is its least member, a width, and each member's excess in that many bits. */
  integers(list: readonly number[]): void {
    for (const { block, least, bits } of blocksOf(list)) {
      this.count(least < 0 ? -2 * least - 1 : 2 * least);
      if (block.length === 1) continue;
      this.bytes.push(bits);
      let [byte, used] = [0, 0];
      for (const integer of block) {
        // JavaScript's shifts stop at 32 bits, so the excess is taken apart by dividing.
        for (let rest = integer - least, left = bits; left > 0; ) {
          const taken = Math.min(left, 8 - used);
          const low = rest % (1 << taken);
          byte |= low << used;
          rest = (rest - low) / (1 << taken);
          left -= taken;
          used = (used + taken) % 8;
          if (used > 0) continue;
          this.bytes.push(byte);
          byte = 0;
        }
      }
      if (used > 0) this.bytes.push(byte);
    }
  }

  float(number: number, size: 4 | 8): void {
    const bytes = Buffer.alloc(size);
    if (size === 4) bytes.writeFloatLE(number);
    else bytes.writeDoubleLE(number);
    this.bytes.push(...bytes);
  }

  json(value: unknown): void {
    this.lines.push(`${stringifyReversibly(value)}\n`);
  }

  /** The lines lie together after the rest, where they compress best. */
  finish(): Buffer {
    const head = new Packer();
    head.count(this.bytes.length);
    return Buffer.concat([Buffer.from(head.bytes), Buffer.from(this.bytes), Buffer.from(this.lines.join(""))]);
  }
}

/** Reads what a Packer wrote, in the same order. Throws Malformed, and whatever `parse` throws. */
export class Unpacker {
  private at = 0;
  private end: number;
  private lineAt: number;
  /** By the place of their lines. */
  private readonly parsed = new Map<number, Value | undefined>();

  constructor(
    private readonly bytes: Buffer,
    private readonly parse: (line: string) => Value | undefined,
  ) {
    this.end = bytes.length;
    const length = this.count(bytes.length);
    this.end = this.lineAt = this.at + length;
    expect(this.end <= bytes.length, "it is cut off");
  }

  /** If the lines are long, parses the arrays and objects among them beforehand, in steps. */
  *parseAhead(parse: (line: string) => Pausing<Value | undefined>): Pausing<void> {
    const { bytes } = this;
    if (bytes.length - this.lineAt < LONG_LINES_BYTES) return;
    for (let at = this.lineAt, end = 0; at < bytes.length; at = end + 1) {
      end = bytes.indexOf("\n", at);
      expect(end >= 0, "it is cut off");
      const isNested = end - at > SHORT_LINE_BYTES && "[{".includes(bytes.toString("latin1", at, at + 1));
      if (isNested) this.parsed.set(at, yield* parse(bytes.toString("utf8", at, end)));
      yield;
    }
  }

  get isAtEnd(): boolean {
    return this.at === this.end && this.lineAt === this.bytes.length;
  }

  count(most = Number.MAX_SAFE_INTEGER): number {
    let whole = 0;
    for (let factor = 1, byte = 128; byte >= 128; factor *= 128) {
      byte = this.byte();
      whole += (byte % 128) * factor;
      expect(whole <= most, "a number is out of range");
    }
    return whole;
  }

  integers(length: number): number[] {
    const list: number[] = [];
    while (list.length < length) {
      const size = Math.min(BLOCK, length - list.length);
      const folded = this.count();
      const least = folded % 2 ? -(folded + 1) / 2 : folded / 2;
      const bits = size === 1 ? 0 : this.count(MOST_BITS);
      let [byte, used] = [0, 0];
      for (let index = 0; index < size; index++) {
        let excess = 0;
        for (let done = 0, factor = 1; done < bits; ) {
          if (used === 0) byte = this.byte();
          const taken = Math.min(bits - done, 8 - used);
          excess += ((byte >> used) % (1 << taken)) * factor;
          factor *= 1 << taken;
          done += taken;
          used = (used + taken) % 8;
        }
        list.push(least + excess);
      }
    }
    return list;
  }

  float(size: 4 | 8): number {
    expect(this.at + size <= this.end, "it is cut off");
    const number = size === 4 ? this.bytes.readFloatLE(this.at) : this.bytes.readDoubleLE(this.at);
    expect(Number.isFinite(number), "a number is not finite");
    this.at += size;
    return number;
  }

  json(): Value {
    const end = this.bytes.indexOf("\n", this.lineAt);
    expect(end >= 0, "it is cut off");
    const value = this.parsed.has(this.lineAt)
      ? this.parsed.get(this.lineAt)
      : this.parse(this.bytes.toString("utf8", this.lineAt, end));
    expect(value !== undefined, "a value is not JSON");
    this.lineAt = end + 1;
    return value;
  }

  private byte(): number {
    expect(this.at < this.end, "it is cut off");
    return this.bytes[this.at++] as number;
  }
}
