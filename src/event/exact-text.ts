// JSON that holds big integers, packed values or long texts, as the channel stores it. The JSON is cut where such a value
// belongs, and the value stands on a line between: a packed one as its JSON, a text as its length, a colon and itself,
// and a long integer as its sign and hexadecimal digits.
import type { Value } from "./event.ts";
import { parseAround, parseJson, stringifyReversibly } from "./json.ts";
import { jsonChunks } from "./json-blocks.ts";
import { pack, packedChunks } from "./packed.ts";

const MARK = "!";

export const isExactText = (text: string) => text.startsWith(MARK);

export const exactText = (value: unknown) => MARK + stringifyReversibly(value, "\n");

/** Escaped, a text could be six times as long, and would be in memory twice when it is read. */
function lineOf(long: Value): string[] {
  if (typeof long === "string") return [`\n${long.length}:`, long, "\n"];
  return typeof long === "bigint"
    ? [`\n${long < 0 ? `-${(-long).toString(16)}` : `+${long.toString(16)}`}\n`]
    : ["\n", ...(packedChunks(long) ?? []), "\n"];
}

/** For a huge value, whose text is then never in memory as a whole. */
export function* exactChunks(value: unknown): Generator<string> {
  yield MARK;
  yield* jsonChunks(value, lineOf);
}

export function parseExactText(text: string): Value {
  const [between, apart]: [string[], Value[]] = [[], []];
  let at = MARK.length;
  const takeTo = (end: number) => {
    const taken = text.slice(at, end < 0 ? undefined : end);
    at += taken.length + 1;
    return taken;
  };
  const takeLine = () => takeTo(text.indexOf("\n", at));
  const takeValue = (): Value => {
    const first = text[at];
    if (first === "[" || first === "{") return pack(first === "[", takeLine(), parseJson);
    if (first === "+" || first === "-") return (first === "-" ? -1n : 1n) * BigInt(`0x${takeLine().slice(1)}`);
    const length = Number(takeTo(text.indexOf(":", at)));
    return takeTo(at + length);
  };
  between.push(takeLine());
  while (at < text.length) {
    apart.push(takeValue());
    between.push(takeLine());
  }
  return parseAround(between, apart);
}
