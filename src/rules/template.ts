import { suggestion } from "../base/document/nearest.ts";
import type { Groups, Pattern } from "./pattern.ts";

export interface Template {
  /** The names that it reads. */
  readonly names: readonly string[];
  fill(groups: Groups, named: ReadonlyMap<string, string>): string;
}

export interface TemplateScope {
  /** The pattern that `$1` refers to. */
  pattern: Pattern | undefined;
  /** How a message calls that pattern. */
  patternKey: string;
  names: readonly string[];
}

type Part = string | number | { name: string };

const TOKEN = /\$\$|\{\{|\}\}|\$(\d+)|\$?\{([^{}]*)\}|[^${}]+|./gs;

/** Digits count while they name a group, so `$10` with one group is that group and a zero. */
export function leadingGroup(digits: string, groupCount: number): { group: number; rest: string } {
  let length = 1;
  while (length < digits.length && Number(digits.slice(0, length + 1)) <= groupCount) length++;
  return { group: Number(digits.slice(0, length)), rest: digits.slice(length) };
}

function numbered(digits: string, { pattern, patternKey }: TemplateScope): Part[] {
  const groupCount = pattern?.groupCount ?? 0;
  const { group, rest } = leadingGroup(digits, groupCount);
  if (group <= groupCount) return [group, rest];
  const has = pattern ? `has ${groupCount} group${groupCount === 1 ? "" : "s"}` : "is not set";
  throw new Error(`there is no group $${group}: "${patternKey}" ${has}; a named group of any pattern is {name}`);
}

/** Throws the reason if it refers to something that the scope lacks. */
export function compileTemplate(source: string, scope: TemplateScope): Template {
  const parts = [...source.matchAll(TOKEN)].flatMap(([token, digits, name]): Part[] => {
    if (digits !== undefined) return numbered(digits, scope);
    if (name !== undefined) {
      if (scope.names.includes(name)) return [{ name }];
      throw new Error(`there is no group or field {${name}}: ${suggestion(name, scope.names, "names here")}`);
    }
    if (token === "{") throw new Error("a { lacks its }: write {{ for a plain brace");
    return [/^[$}{]/.test(token) ? token.charAt(0) : token];
  });
  return {
    names: parts.flatMap((part) => (typeof part === "object" ? [part.name] : [])),
    fill: (groups, named) =>
      parts
        .map((part) =>
          typeof part === "string" ? part : typeof part === "number" ? groups[part] : named.get(part.name),
        )
        .join(""),
  };
}
