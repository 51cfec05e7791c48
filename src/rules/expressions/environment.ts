// CEL's library, with the functions and operators that cygnet adds.
import { createRequire } from "node:module";
import type * as Cel from "@marcbachmann/cel-js";
import { compileSearch } from "../pattern.ts";

/** What `matches` is rewritten to. The library's own backtracks, so a device's text could stall the gateway. */
export const LINEAR_MATCHES = "matchesLinearly";

/** Follows each call that gives one of CEL's integers. */
export const AS_DOUBLE = "asDouble";

/** Halves go away from zero, as on paper: 1.005 to two places is 1.01. */
function round(number: number, places = 0): number {
  const scaled = Math.abs(number) * 10 ** places;
  const whole = Math.sign(number) * Math.round(scaled * (1 + 2 * Number.EPSILON * Number(scaled < 1e13)));
  return places < 0 ? whole * 10 ** -places : whole / 10 ** places;
}

/** Each with the numbers of arguments that it takes. */
const FUNCTIONS: Record<string, [(...numbers: number[]) => number, ...counts: number[]]> = {
  abs: [Math.abs, 1],
  sign: [Math.sign, 1],
  floor: [Math.floor, 1],
  ceil: [Math.ceil, 1],
  trunc: [Math.trunc, 1],
  round: [round, 1, 2],
  min: [Math.min, 2, 3, 4],
  max: [Math.max, 2, 3, 4],
  clamp: [(number, least, most) => Math.min(Math.max(number, least), most), 3],
  sqrt: [Math.sqrt, 1],
  pow: [Math.pow, 2],
  hypot: [Math.hypot, 2, 3],
  exp: [Math.exp, 1],
  ln: [Math.log, 1],
  log: [Math.log, 1],
  log2: [Math.log2, 1],
  log10: [Math.log10, 1],
  pi: [() => Math.PI, 0],
  sin: [Math.sin, 1],
  cos: [Math.cos, 1],
  tan: [Math.tan, 1],
  asin: [Math.asin, 1],
  acos: [Math.acos, 1],
  atan: [Math.atan, 1],
  atan2: [Math.atan2, 2],
  bit: [(number, place) => Math.abs(Math.floor(number / 2 ** place) % 2), 2],
};
export const FUNCTION_NAMES = Object.keys(FUNCTIONS);

/** Rules compile without waiting, so `import()` can't be used. The build follows only a plain `require`. */
function loadLibrary(): typeof Cel {
  return typeof require === "function"
    ? require("@marcbachmann/cel-js")
    : createRequire(import.meta.url)("@marcbachmann/cel-js");
}

function createEnvironment(): Cel.Environment {
  const options = { unlistedVariablesAreDyn: true, homogeneousAggregateLiterals: false };
  const cel = new (loadLibrary().Environment)(options);
  for (const [name, [work, ...counts]] of Object.entries(FUNCTIONS)) {
    for (const count of counts) cel.registerFunction(`${name}(${Array(count).fill("double")}): double`, work);
  }
  cel.registerOperator("double % double", (left: number, right: number) => left % right);
  // A PLC's coil is true or false, and its programmer writes `running == 1`. CEL would find that false for ever.
  cel.registerOperator("bool == double", (left: boolean, right: number) => Number(left) === right);
  cel.registerFunction(`int.${AS_DOUBLE}(): double`, Number);
  // These take integers in CEL, and every number here is a double.
  cel.registerFunction("string.substring(double): string", (text: string, start: number) => text.substring(start));
  cel.registerFunction("string.substring(double, double): string", (text: string, start: number, end: number) =>
    text.substring(start, end),
  );
  cel.registerFunction("timestamp(double): google.protobuf.Timestamp", (seconds: number) => new Date(seconds * 1000));
  const searches = new Map<string, (text: string) => boolean>();
  return cel.registerFunction(`string.${LINEAR_MATCHES}(string): bool`, (text: string, pattern: string) => {
    // Patterns are written in the expression, so senders can't make this grow.
    const search = searches.get(pattern) ?? compileSearch(pattern);
    searches.set(pattern, search);
    return search(text);
  });
}

let environment: Cel.Environment | undefined;

/** Loads the library when the first expression is compiled. */
export function celEnvironment(): Cel.Environment {
  environment ??= createEnvironment();
  return environment;
}
