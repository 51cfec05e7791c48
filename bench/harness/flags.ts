import { parseArgs } from "node:util";

/** The flags that `--scale` multiplies. */
const SIZES = ["readings", "seconds"];

function refuse(message: string): never {
  console.error(message);
  process.exit(2);
}

/** Reads a flag for each of `defaults`, with `--rounds` and `--scale`. A default of false makes a switch, and
 * one of text a flag that takes text. */
export function readFlags<Defaults extends Record<string, number | boolean | string>>(defaults: Defaults) {
  const flags: Record<string, number | boolean | string> = { rounds: 3, ...defaults, scale: 1 };
  const listed = Object.entries(flags);
  const usage = `Flags: ${listed.map(([name, value]) => (value ? `--${name} ${value}` : `--${name}`)).join(", ")}`;
  const options = Object.fromEntries(listed.map(([name, value]) => [name, { type: value ? "string" : "boolean" }]));
  let given: Record<string, string | boolean>;
  try {
    given = parseArgs({ options }).values;
  } catch (error) {
    refuse(`${error.message}\n${usage}`);
  }
  for (const [name, text] of Object.entries(given)) {
    if (typeof flags[name] === "string") {
      flags[name] = text;
      continue;
    }
    const value = text === true ? text : Number(text);
    const mayBeFraction = name === "scale" || name === "seconds";
    const isValid = value === true || (value > 0 && (mayBeFraction ? Number.isFinite : Number.isInteger)(value));
    if (!isValid) refuse(`--${name} takes a ${mayBeFraction ? "" : "whole "}number above 0\n${usage}`);
    flags[name] = value;
  }
  for (const name of SIZES) if (name in flags) flags[name] *= flags.scale;
  if (flags.readings) flags.readings = Math.ceil(flags.readings);
  return flags as Defaults & { rounds: number; scale: number };
}
