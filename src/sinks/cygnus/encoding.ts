// How Cygnus turns services, paths and entities into the names of tables, collections, topics and folders.
import type { Identity } from "../../event/event.ts";

export interface Encoding {
  encode(part: string): string;
  /** Encodes a service path. The old encodings of SQL and CKAN make nothing of the root path. */
  encodePath(servicePath: string): string;
  /** Stands between the parts of a name. */
  readonly separator: string;
}

function oldEncoding(replaced: RegExp, preparePath = (path: string) => path): Encoding {
  const encode = (part: string) => part.replace(replaced, "_");
  return { encode, encodePath: (path) => encode(preparePath(path)), separator: "_" };
}

/** `escaped` is a character class, and matches UTF-16 units, as Java's encoder does. */
function newEncoding(escaped: string): Encoding {
  const special = new RegExp(`x(?=[0-9a-fA-F]{4})|=|${escaped}`, "g");
  function encodeUnit(unit: string): string {
    if (unit === "x") return "xx";
    return unit === "=" ? "xffff" : `x${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  }
  const encode = (part: string) => part.replace(special, encodeUnit);
  return { encode, encodePath: encode, separator: "xffff" };
}

function keepingPathSlashes(encoding: Encoding): Encoding {
  return { ...encoding, encodePath: (path) => path.split("/").map(encoding.encode).join("/") };
}

// Java's patterns work on code points, so an emoji becomes one underscore.
const NOT_PLAIN = /[^A-Za-z0-9.-]/gu;

/** For `enable_encoding = false`. */
export const OLD_ENCODINGS = {
  sql: oldEncoding(NOT_PLAIN, (path) => path.replace(/^\//, "")),
  ckan: oldEncoding(NOT_PLAIN, (path) => (path === "/" ? "" : path)),
  hdfs: keepingPathSlashes(oldEncoding(NOT_PLAIN)),
  mongoDatabase: oldEncoding(/[=/\\.$" ]/g),
  mongoCollection: oldEncoding(/[=$]/g),
};

/** For `enable_encoding = true`. DynamoDB uses Kafka's. */
export const NEW_ENCODINGS = {
  postgres: newEncoding("[^a-z0-9_]"),
  mysql: newEncoding("[^A-Za-z0-9_]"),
  kafka: newEncoding("[^A-Za-z0-9_.-]"),
  ckan: newEncoding("[^a-z0-9_-]"),
  hdfs: keepingPathSlashes(newEncoding("/")),
  mongoDatabase: newEncoding('[A-Z/\\\\."$]'),
  mongoCollection: newEncoding("[/$]"),
};

/** The id and the type, or one of them alone when the other is empty. */
export function encodeEntity(encoding: Encoding, { entityId, entityType }: Identity): string {
  const parts = [entityId, entityType].filter((part) => part !== "");
  return parts.map(encoding.encode).join(encoding.separator);
}

/** Joins encoded parts behind a service path. A path that encodes to nothing takes its separator with it. */
export function joinAfterPath(encoding: Encoding, servicePath: string, ...encodedParts: string[]): string {
  const path = encoding.encodePath(servicePath);
  return (path === "" ? encodedParts : [path, ...encodedParts]).join(encoding.separator);
}

/** Cygnus never shortens a name, so an event with too long a one has no destination. */
export function checkedName(what: string, name: string, most: number, length = name.length): string {
  if (name === "") throw new Error(`cannot name the ${what}: the event gives it an empty name`);
  if (length <= most) return name;
  throw new Error(`cannot name the ${what} "${name.slice(0, 200)}": its length is ${length}, and the most is ${most}`);
}
