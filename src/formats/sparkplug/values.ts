// Sparkplug's datatypes as values.

import { Buffer } from "node:buffer";
import type { Value, ValueObject } from "../../event/event.ts";
import { Refusal } from "../../event/message.ts";
import { exactInteger, finiteOrNull } from "../../event/values.ts";
import { checkNesting } from "../limits.ts";
import { base64, shortFloat } from "../values.ts";
import type { Definition } from "./births.ts";
import type { Holder, PropertySet } from "./payload.ts";

const INTEGERS = ["Int8", "Int16", "Int32", "Int64", "UInt8", "UInt16", "UInt32", "UInt64"];
const SCALARS = [...INTEGERS, "Float", "Double", "Boolean", "String", "DateTime"];
const OTHERS = ["Text", "UUID", "DataSet", "Bytes", "File", "Template", "PropertySet", "PropertySetList"];
const CELL_BYTES = 128;
const LATEST_DATE_MS = 8.64e15;

/** By number. 0 stands for an unknown type. */
export const DATATYPES = [undefined, ...SCALARS, ...OTHERS, ...SCALARS.map((name) => `${name}Array`)];

function integerValue(raw: bigint, type: string | undefined): Value {
  if (type === "DateTime") {
    const ms = BigInt.asIntN(64, raw);
    return Math.abs(Number(ms)) <= LATEST_DATE_MS ? new Date(Number(ms)).toISOString() : ms;
  }
  if (!type || !INTEGERS.includes(type)) return exactInteger(raw);
  const bits = Number(type.replace(/\D+/, ""));
  return exactInteger(type.startsWith("U") ? BigInt.asUintN(bits, raw) : BigInt.asIntN(bits, raw));
}

function booleans(bytes: Buffer): boolean[] {
  const count = bytes.length < 4 ? Number.POSITIVE_INFINITY : bytes.readUInt32LE();
  if (count > (bytes.length - 4) * 8) throw new Refusal("a Sparkplug BooleanArray is shorter than its count");
  return Array.from({ length: count }, (_, bit) => (bytes.readUInt8(4 + (bit >> 3)) & (0x80 >> (bit & 7))) !== 0);
}

function arrayValue(bytes: Buffer, type: string): Value[] {
  if (bytes.length === 0) return [];
  if (type === "Boolean") return booleans(bytes);
  if (type === "String") return bytes.toString().replace(/\0$/, "").split("\0");
  const width = type === "Float" ? 4 : Number(type.replace(/\D+/, "") || 64) / 8;
  if (bytes.length % width !== 0) throw new Refusal(`a Sparkplug ${type}Array ends in part of an element`);
  return Array.from({ length: bytes.length / width }, (_, index) => {
    const at = index * width;
    if (type === "Float") return shortFloat(bytes.readFloatLE(at));
    if (type === "Double") return finiteOrNull(bytes.readDoubleLE(at));
    return integerValue(width === 8 ? bytes.readBigUInt64LE(at) : BigInt(bytes.readUIntLE(at, width)), type);
  });
}

/** A DataSet names its columns once, and its value has them in every row. */
export function repeatedBytes({ dataSet, template }: Holder): number {
  const rowBytes = dataSet?.columns.reduce((total, name) => total + name.length + CELL_BYTES, 0) ?? 0;
  const inMembers = template?.metrics.reduce((total, metric) => total + repeatedBytes(metric), 0) ?? 0;
  return rowBytes * (dataSet?.rows.length ?? 0) + inMembers;
}

function rowsValue({ columns, types, rows }: NonNullable<Holder["dataSet"]>): Value {
  return rows.map(({ cells }) =>
    Object.fromEntries(columns.map((name, index) => [name, heldValue({ ...cells[index], datatype: types[index] })])),
  );
}

export function propertyValues({ keys, values }: PropertySet, depth = 0): ValueObject {
  return Object.fromEntries(keys.map((key, index) => [key, heldValue(values[index] ?? {}, undefined, depth + 1)]));
}

/** `definition` supplies the datatypes that a DATA message leaves out. */
export function heldValue(holder: Holder, definition?: Definition, depth = 0): Value {
  checkNesting(depth);
  if (holder.isNull) return null;
  const type = DATATYPES[holder.datatype || definition?.datatype || 0];
  const integer = holder.long ?? holder.int;
  if (integer !== undefined) return integerValue(BigInt(integer), type);
  if (holder.float !== undefined) return shortFloat(holder.float);
  if (holder.double !== undefined) return finiteOrNull(holder.double);
  if (holder.bytes) {
    return type?.endsWith("Array") ? arrayValue(Buffer.from(holder.bytes), type.slice(0, -5)) : base64(holder.bytes);
  }
  if (holder.dataSet) return rowsValue(holder.dataSet);
  if (holder.set) return propertyValues(holder.set, depth);
  if (holder.setList) return holder.setList.sets.map((set) => propertyValues(set, depth));
  if (!holder.template) return holder.boolean ?? holder.string ?? null;
  const members = holder.template.metrics.map((metric): [string, Value] => {
    const { name = "" } = metric;
    const known = definition?.members && Object.hasOwn(definition.members, name) ? definition.members[name] : undefined;
    return [name, heldValue(metric, known, depth + 1)];
  });
  return Object.fromEntries(members);
}
