// Writes protobuf by field number, so that the tests do not share a schema with the reader.
import { Buffer } from "node:buffer";

function varint(value) {
  const bytes = [];
  let rest = BigInt.asUintN(64, BigInt(value));
  for (; rest > 127n; rest >>= 7n) bytes.push(Number(rest & 127n) | 128);
  return Buffer.from([...bytes, Number(rest)]);
}

export const number = (field, value) => Buffer.concat([varint(field << 3), varint(value)]);

/** Text, bytes or a message. */
export function nested(field, ...parts) {
  const content = Buffer.concat(parts.map((part) => Buffer.from(part)));
  return Buffer.concat([varint((field << 3) | 2), varint(content.length), content]);
}

export const double = (field, value) =>
  Buffer.concat([varint((field << 3) | 1), Buffer.from(Float64Array.of(value).buffer)]);

export function metric({ name, alias, datatype, timestamp }, ...value) {
  const head = [name && nested(1, name), alias !== undefined && number(2, alias)];
  return nested(
    2,
    ...[...head, timestamp && number(3, timestamp), datatype && number(4, datatype)].filter(Boolean),
    ...value,
  );
}

export const payload = (...metrics) => Buffer.concat([number(1, 1_781_078_400_000), ...metrics]);
