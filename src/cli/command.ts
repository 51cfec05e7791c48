import { type ParseArgsOptionsConfig, parseArgs } from "node:util";
import * as v from "valibot";
import { errorText, UsageError } from "../base/errors.ts";
import { printable } from "../base/log.ts";
import { parseReplica, REPLICA_VARIABLE } from "../base/replica.ts";
import { stringifyJson } from "../event/json.ts";

/** What each file in this folder exports. */
export interface Command {
  /** Printed for `--help`. */
  help: string;
  /** Gives the exit status. A UsageError exits with 2, and any other error with 1. */
  run(args: string[]): Promise<number>;
}

export const CONFIG_FLAG = { config: { type: "string", short: "c" }, replica: { type: "string" } } as const;
export const JSON_FLAG = { json: { type: "boolean", default: false } } as const;
export const TEXT_FLAG = { type: "string" } as const;

/** `names` are the positional arguments that must be there, such as `["SINK", "ID"]`. `[FILE]` is optional. */
export function parseCall<const Options extends ParseArgsOptionsConfig>(
  args: string[],
  options: Options,
  names: readonly string[] = [],
) {
  try {
    const call = parseArgs({ args, options, allowPositionals: true, strict: true });
    const missing = names[call.positionals.length];
    const extra = call.positionals[names.length];
    if (missing !== undefined && !missing.startsWith("[")) throw new Error(`${missing} is missing`);
    if (extra !== undefined) throw new Error(`unexpected argument "${extra}"`);
    const { replica } = call.values as { replica?: string };
    if (replica !== undefined && parseReplica(replica, "--replica")) process.env[REPLICA_VARIABLE] = replica;
    return call;
  } catch (error) {
    throw new UsageError(
      `${errorText(error).replace(/\. To specify a positional.*/s, "")}\n  Add --help for the usage`,
    );
  }
}

/** Reads a flag's value as the configuration would. `schema` takes a number if the text is one. */
export function flagValue<T>(flag: string, given: string, schema: v.BaseSchema<unknown, T, v.BaseIssue<unknown>>): T {
  const result = v.safeParse(schema, /^\d+(\.\d+)?$/.test(given) ? Number(given) : given);
  if (result.success) return result.output;
  throw new UsageError(`cannot read --${flag}: expected ${result.issues[0].message}, found "${printable(given)}"`);
}

/** Results go to standard output, and everything else to standard error. */
export function print(line: string): void {
  process.stdout.write(`${line}\n`);
}

/** Prints a result as JSON, or as the lines for people. */
export function report(json: boolean, result: object, lines: string[]): void {
  print(json ? stringifyJson(result) : lines.map(printable).join("\n"));
}
