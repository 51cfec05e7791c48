// From OPC UA's values, qualities and times to attributes.
import { DataType, type DataValue, type Variant, VariantArrayType } from "node-opcua-client";
import type { Attribute, Value } from "../../event/event.ts";
import { type Instant, instantFromMs } from "../../event/time.ts";
import { exactInteger, finiteOrNull } from "../../event/values.ts";
import { shortFloat } from "../../formats/values.ts";

const LAST_MS = Date.parse("9999-12-31T23:59:59Z");
/** A server whose clock is not set counts up from the start of 1970. */
const FIRST_SET_MS = Date.UTC(1971, 0);

/** A server that has no time for a value sends the start of its calendar, in 1601, or that of 1970. */
function instantOf(date: Date | null, afterMs = 0): Instant | undefined {
  const ms = date?.getTime() ?? 0;
  return ms > afterMs && ms < LAST_MS ? instantFromMs(ms) : undefined;
}

export const timeOf = ({ sourceTimestamp, serverTimestamp }: DataValue) =>
  instantOf(sourceTimestamp, FIRST_SET_MS) ?? instantOf(serverTimestamp, FIRST_SET_MS);

/** The library gives a 64-bit integer as its high and low halves. */
const joined = ([high = 0, low = 0]: number[]) => (BigInt(high >>> 0) << 32n) | BigInt(low >>> 0);

/** Undefined for a structure. */
function scalarOf(type: DataType, value: unknown): Value | undefined {
  if (value === null || value === undefined) return null;
  switch (type) {
    case DataType.Float:
      return shortFloat(value as number);
    case DataType.Int64:
      return exactInteger(BigInt.asIntN(64, joined(value as number[])));
    case DataType.UInt64:
      return exactInteger(joined(value as number[]));
    case DataType.DateTime:
      return instantOf(value as Date) ?? null;
    case DataType.ByteString:
      return (value as Buffer).toString("base64");
    case DataType.LocalizedText:
      return (value as { text: string | null }).text;
    case DataType.StatusCode:
      return (value as { name: string }).name;
    case DataType.ExtensionObject:
    case DataType.DataValue:
    case DataType.Variant:
    case DataType.DiagnosticInfo:
      return undefined;
    default:
      return typeof value === "number" ? finiteOrNull(value) : typeof value === "boolean" ? value : String(value);
  }
}

export function plainValue({ dataType, arrayType, value }: Variant): Value | undefined {
  if (arrayType === VariantArrayType.Scalar || value === null) return scalarOf(dataType, value);
  const items = Array.from(value as ArrayLike<unknown>, (item) => scalarOf(dataType, item));
  return items.includes(undefined) ? undefined : (items as Value[]);
}

const SEVERITY_SHIFT = 30;
const [GOOD, UNCERTAIN] = [0, 1];

/** Gives the reason instead, if there is nothing to store. */
export function attributeOf(name: string, { statusCode, value: variant }: DataValue): Attribute | string {
  const severity = statusCode.value >>> SEVERITY_SHIFT;
  if (severity !== GOOD && severity !== UNCERTAIN) return `${statusCode.name}, ${statusCode.description}`;
  const value = plainValue(variant);
  if (value === undefined) return "it is a structure: name the nodes of its members instead";
  return severity === GOOD ? { name, value } : { name, value, metadata: [{ name: "quality", value: statusCode.name }] };
}
