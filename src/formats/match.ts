// An input's `match`: levels between slashes, with `+`, `#`, `*` and `{name}`. Matching never backtracks.
import type { Message } from "../event/message.ts";
import { parseTemplate, type Template } from "./template.ts";

const CAPTURE_NAME = /^[A-Za-z_]\w*$/;
const UNNAMED = "*";

function parseLevel(level: string): Template | undefined {
  return parseTemplate(level === "+" ? `{${UNNAMED}}` : level.replace(/\*+/g, `{${UNNAMED}}`));
}

export function captureNames(match: string): string[] {
  return match.split("/").flatMap((level) => parseLevel(level)?.names.filter((name) => name !== UNNAMED) ?? []);
}

/** Says what would be right, or nothing if the pattern is good. In file names `+` and `#` can be ordinary characters. */
export function matchProblem(match: string, isFileName: boolean): string | undefined {
  const levels = match.split("/");
  if (!levels.every(parseLevel)) return 'a pattern in which each "{" has a name and a "}", such as "site/{entityId}"';
  if (levels.slice(0, -1).includes("#")) return 'a pattern with "#" only as its last level';
  if (!isFileName && levels.some((level) => level.length > 1 && /[+#]/.test(level))) {
    return 'a pattern in which "+" and "#" each fill a whole level';
  }
  const names = captureNames(match);
  if (!names.every((name) => CAPTURE_NAME.test(name))) return 'captures named with letters, digits and "_"';
  if (new Set(names).size < names.length) return "a pattern that uses each capture name once";
  return undefined;
}

/** The narrowest MQTT filter that covers every topic that `match` does. */
export function subscriptionFilter(match: string): string {
  return match
    .split("/")
    .map((level) => (/[{*]/.test(level) ? "+" : level))
    .join("/");
}

/** Each wildcard takes the shortest text that lets the rest fit. A capture that shares its level is never empty. */
function matchLevel({ literals, names }: Template, text: string, captures: string[]): boolean {
  const first = literals[0] ?? "";
  if (names.length === 0) return text === first;
  if (!text.startsWith(first)) return false;
  let start = first.length;
  for (let index = 0; index < names.length; index++) {
    const literal = literals[index + 1] ?? "";
    const isNamed = names[index] !== UNNAMED;
    const earliest = isNamed && (text !== "" || names.length > 1) ? start + 1 : start;
    const end = index === names.length - 1 ? text.length - literal.length : text.indexOf(literal, earliest);
    if (end < earliest || !text.startsWith(literal, end)) return false;
    if (isNamed) captures.push(text.slice(start, end));
    start = end + literal.length;
  }
  return true;
}

function percentDecoded(text: string): string {
  try {
    return text.includes("%") ? decodeURIComponent(text) : text;
  } catch {
    return text;
  }
}

/** Gives the captures in the order of `captureNames`, or undefined if the address does not match. */
export type Matcher = (address: string) => string[] | undefined;

export function compileMatch(match: string, kind: Message["kind"]): Matcher {
  const texts = match.split("/");
  const isOpenEnded = texts.at(-1) === "#";
  const levels = (isOpenEnded ? texts.slice(0, -1) : texts).flatMap((level) => parseLevel(level) ?? []);
  const ignoresFolders = kind === "file" && texts.length === 1;

  return (address) => {
    const captures: string[] = [];
    let start = ignoresFolders ? address.lastIndexOf("/") + 1 : 0;
    for (const level of levels) {
      if (start > address.length) return undefined;
      const slash = address.indexOf("/", start);
      const end = slash < 0 ? address.length : slash;
      const text = address.slice(start, end);
      if (!matchLevel(level, kind === "path" ? percentDecoded(text) : text, captures)) return undefined;
      start = end + 1;
    }
    return isOpenEnded || start > address.length ? captures : undefined;
  };
}
