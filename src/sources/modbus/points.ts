// A point is one named value in a device. This says where it lies, and turns its bytes into the value.
import type { Value } from "../../event/event.ts";
import { exactInteger, finiteOrNull } from "../../event/values.ts";
import { shortFloat } from "../../formats/values.ts";

/** Modbus's four address spaces, each with the function code that reads it. */
export const FUNCTION_CODES = { coil: 1, discrete: 2, holding: 3, input: 4 } as const;
export type Table = keyof typeof FUNCTION_CODES;
export const TABLES = Object.keys(FUNCTION_CODES) as Table[];
export const holdsBits = (table: Table) => table === "coil" || table === "discrete";

export const MOST_REGISTERS = 125;
export const MOST_BITS = 2000;
export const ADDRESS_COUNT = 65_536;

/** A is the most significant byte, and the letters are in the order in which the bytes arrive. */
export const BYTE_ORDERS = ["ABCD", "CDAB", "BADC", "DCBA"] as const;
export type ByteOrder = (typeof BYTE_ORDERS)[number];

export const NUMBER_TYPES = {
  u16: { registers: 1, read: (bytes: Buffer) => bytes.readUInt16BE() },
  i16: { registers: 1, read: (bytes: Buffer) => bytes.readInt16BE() },
  u32: { registers: 2, read: (bytes: Buffer) => bytes.readUInt32BE() },
  i32: { registers: 2, read: (bytes: Buffer) => bytes.readInt32BE() },
  f32: { registers: 2, read: (bytes: Buffer) => shortFloat(bytes.readFloatBE()) ?? Number.NaN },
  u64: { registers: 4, read: (bytes: Buffer) => exactInteger(bytes.readBigUInt64BE()) },
  i64: { registers: 4, read: (bytes: Buffer) => exactInteger(bytes.readBigInt64BE()) },
  f64: { registers: 4, read: (bytes: Buffer) => bytes.readDoubleBE() },
};
export type NumberType = keyof typeof NUMBER_TYPES;
export const POINT_TYPES = [...(Object.keys(NUMBER_TYPES) as NumberType[]), "text" as const];

/** As the configuration or a register list gives it. */
export interface PointOptions extends Partial<Record<Table, number | undefined>> {
  as?: (typeof POINT_TYPES)[number] | undefined;
  byteOrder?: ByteOrder | undefined;
  bit?: number | undefined;
  registers?: number | undefined;
  scale?: number | undefined;
  offset?: number | undefined;
}

export interface Point {
  readonly name: string;
  readonly table: Table;
  readonly address: number;
  /** In registers, or 1 for a coil or a discrete input. */
  readonly count: number;
  /** `data` is a reply's, and `index` counts its registers or bits up to the point's first. */
  read(data: Buffer, index: number): Value;
}

const registerCount = ({ as = "u16", registers = 1 }: PointOptions) =>
  as === "text" ? registers : NUMBER_TYPES[as].registers;

/** Says what would be right, if the options don't fit together. */
export function pointMistake(options: PointOptions): string | undefined {
  const { as = "u16", bit, registers, scale, offset } = options;
  const [table, other] = TABLES.filter((name) => options[name] !== undefined);
  if (!table || other) return 'one address, under "coil", "discrete", "holding" or "input"';
  if (holdsBits(table)) {
    const isAlone = Object.values(options).filter((value) => value !== undefined).length === 1;
    return isAlone ? undefined : `nothing beside "${table}", which is a single bit`;
  }
  if ((as === "text") !== (registers !== undefined)) return '"as": "text" and its length in "registers", together';
  if ((as === "text" || bit !== undefined) && (scale ?? offset) !== undefined) return "no scale on text or a bit";
  if (bit !== undefined && (!/^[ui]/.test(as) || bit >= 16 * registerCount(options))) {
    return 'a "bit" within an integer: from 0 to 15, or more with a wider "as"';
  }
  return (options[table] ?? 0) + registerCount(options) > ADDRESS_COUNT
    ? "a value that ends by address 65535"
    : undefined;
}

/** Room for the widest number, so that no read allocates. */
const scratch = Buffer.alloc(8);

function inOrder(data: Buffer, index: number, count: number, order: ByteOrder): Buffer {
  const reversesWords = order === "CDAB" || order === "DCBA";
  const isLowByteFirst = order === "BADC" || order === "DCBA";
  for (let word = 0; word < count; word++) {
    const at = 2 * (index + (reversesWords ? count - 1 - word : word));
    scratch.writeUInt16BE(isLowByteFirst ? data.readUInt16LE(at) : data.readUInt16BE(at), 2 * word);
  }
  return scratch;
}

/** Text runs from its first register to its last in every order, and ends at a NUL. */
function readText(data: Buffer, index: number, count: number, order: ByteOrder): string {
  const bytes = Buffer.from(data.subarray(2 * index, 2 * (index + count)));
  if (order === "BADC" || order === "DCBA") bytes.swap16();
  return bytes.toString().replace(/\0.*/s, "").trim();
}

function registerReader(options: PointOptions, order: ByteOrder): Point["read"] {
  const { as = "u16", bit, scale = 1, offset = 0 } = options;
  const count = registerCount(options);
  if (as === "text") return (data, index) => readText(data, index, count, order);
  const { read } = NUMBER_TYPES[as];
  return (data, index) => {
    const raw = read(inOrder(data, index, count, order));
    if (bit !== undefined) return ((BigInt(raw) >> BigInt(bit)) & 1n) === 1n;
    if (scale === 1 && offset === 0) return typeof raw === "bigint" ? raw : finiteOrNull(raw);
    return finiteOrNull(scaled(Number(raw), scale, offset));
  };
}

/** Rounds to 15 digits of the larger term, so that 3 × 0.1 is 0.3, and 401 × 0.1 − 40 is 0.1. */
function scaled(raw: number, scale: number, offset: number): number {
  const product = raw * scale;
  const decimals = 14 - Math.floor(Math.log10(Math.max(Math.abs(product), Math.abs(offset))));
  return decimals >= 0 && decimals <= 100 ? Number((product + offset).toFixed(decimals)) : product + offset;
}

const readBit: Point["read"] = (data, index) => ((data.readUInt8(index >> 3) >> (index & 7)) & 1) === 1;

/** `options` have passed `pointMistake`. */
export function compilePoint(name: string, options: PointOptions, usualOrder: ByteOrder): Point {
  const table = TABLES.find((each) => options[each] !== undefined) ?? "holding";
  const read = holdsBits(table) ? readBit : registerReader(options, options.byteOrder ?? usualOrder);
  return { name, table, address: options[table] ?? 0, count: registerCount(options), read };
}
