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
  for (between.push(takeTo(text.indexOf("\n"))); at < text.length; between.push(takeTo(text.indexOf("\n", at)))) {
    const first = text[at];
    if (first === "[" || first === "{") apart.push(pack(first === "[", takeTo(text.indexOf("\n", at)), parseJson));
    else if (first === "+" || first === "-")
      apart.push(BigInt(`${first}1`) * BigInt(`0x${takeTo(text.indexOf("\n", at)).slice(1)}`));
    else {
      const length = Number(takeTo(text.indexOf(":", at)));
      apart.push(takeTo(at + length));
    }
  }
  return parseAround(between, apart);
}
