// Java properties files, such as agent.conf.
import { UsageError } from "../../base/errors.ts";

export interface Property {
  value: string;
  /** A file and line, or an environment variable. */
  place: string;
  /** How a configuration reads this value from the environment, if it came from there. */
  reference?: string;
  /** Where the same key was set before. */
  overrides?: string | undefined;
}

const ESCAPES = new Map(Object.entries({ t: "\t", n: "\n", r: "\r", f: "\f" }));
const KEY_AND_VALUE = /^((?:[^\\=: \t\f]|\\.)*)[ \t\f]*[=:]?(.*)$/s;

function unescaped(text: string, place: string): string {
  return text.replace(/\\(?:u([0-9a-fA-F]{4})|(.?))/gs, (_all, hex: string | undefined, character: string) => {
    if (hex) return String.fromCharCode(Number(`0x${hex}`));
    if (character !== "u") return ESCAPES.get(character) ?? character;
    throw new UsageError(`${place}: expected four hexadecimal digits after \\u; a plain backslash is written \\\\`);
  });
}

function isContinued(line: string): boolean {
  let backslashes = 0;
  while (line.at(-1 - backslashes) === "\\") backslashes++;
  return backslashes % 2 === 1;
}

/** Values are trimmed, as Flume does, and the last of two with one key wins. */
export function parseProperties(file: string, text: string): Map<string, Property> {
  const properties = new Map<string, Property>();
  const lines = text.split("\n").map((line) => line.trimStart());
  for (let index = 0; index < lines.length; index++) {
    const place = `${file}:${index + 1}`;
    let line = lines[index] ?? "";
    if (/^([#!]|$)/.test(line)) continue;
    while (isContinued(line)) line = line.slice(0, -1) + (lines[++index] ?? "");
    const [, escapedKey = "", value = ""] = KEY_AND_VALUE.exec(line) ?? [];
    const key = unescaped(escapedKey, place).trim();
    properties.set(key, { value: unescaped(value, place).trim(), place, overrides: properties.get(key)?.place });
  }
  return properties;
}
