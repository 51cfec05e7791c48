// Writes JSON with comments.
import { isRecord } from "../../base/document/document.ts";
import { printable } from "../../base/log.ts";

const WIDTH = 120;

export class Commented {
  constructor(
    readonly comment: string,
    readonly value: unknown,
  ) {}
}

function hasComments(value: unknown): boolean {
  return value instanceof Commented || (typeof value === "object" && !!value && Object.values(value).some(hasComments));
}

function inOneLine(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(inOneLine).join(", ")}]`;
  if (!isRecord(value)) return JSON.stringify(value);
  const members = Object.entries(value).filter(([, member]) => member !== undefined);
  const texts = members.map(([key, member]) => `${JSON.stringify(key)}: ${inOneLine(member)}`);
  return texts.length ? `{ ${texts.join(", ")} }` : "{}";
}

/** Members that are undefined are left out. */
export function withComments(value: unknown, indent = "", label = "", comma = ""): string {
  if (value instanceof Commented) {
    const lines = value.comment
      .split("\n")
      .map((line) => `${indent}// ${printable(line).replace(/[\u2028\u2029]/g, " ")}\n`);
    return lines.join("") + withComments(value.value, indent, label, comma);
  }
  const line = hasComments(value) ? undefined : indent + label + inOneLine(value) + comma;
  if (line && (line.length <= WIDTH || typeof value !== "object")) return line;
  const isList = Array.isArray(value);
  const members = Object.entries(value ?? {}).filter(([, member]) => member !== undefined);
  const lines = members.map(([key, member], index) =>
    withComments(
      member,
      `${indent}  `,
      isList ? "" : `${JSON.stringify(key)}: `,
      index < members.length - 1 ? "," : "",
    ),
  );
  return [indent + label + (isList ? "[" : "{"), ...lines, indent + (isList ? "]" : "}") + comma].join("\n");
}
