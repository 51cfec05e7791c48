import { UsageError } from "../base/errors.ts";
import { createLog, printable } from "../base/log.ts";
import { loadConfig } from "../config/load.ts";
import { openQueries } from "../config/queries.ts";
import { uniqueParameters } from "../contracts/query/arguments.ts";
import { stringifyJson } from "../event/json.ts";
import { CONFIG_FLAG, JSON_FLAG, parseCall, print } from "./command.ts";

export const help = `Usage: cygnet query NAME [key=value]... [--config FILE] [--explain] [--json]

Runs a named query in its store, and prints a JSON array with a row on each line. It needs no running gateway.

  --explain    prints the SQL statement and its values, or the MongoDB pipeline, and does not run it
  --json       prints the JSON on one line

Example: cygnet query top-customers country=LK`;

const FLAGS = { ...CONFIG_FLAG, ...JSON_FLAG, explain: { type: "boolean", default: false } } as const;

function pairOf(argument: string): [string, string] {
  const at = argument.indexOf("=");
  if (at < 1) throw new UsageError(`cannot read "${printable(argument)}": expected a parameter as key=value`);
  return [argument.slice(0, at), argument.slice(at + 1)];
}

/** JSON may hold characters that steer a terminal. Escaped, they are the same JSON. */
const jsonText = (value: unknown) =>
  stringifyJson(value).replace(/[\x7f-\x9f]/g, (sign) => `\\u00${sign.charCodeAt(0).toString(16)}`);

const listed = (items: readonly unknown[]) =>
  items.length === 0 ? "[]" : `[\n${items.map((item) => `  ${jsonText(item)}`).join(",\n")}\n]`;

function explained(explanation: object): string {
  const members = Object.entries(explanation).map(([name, value]) => {
    const text = name === "pipeline" ? listed(value).replaceAll("\n", "\n  ") : jsonText(value);
    return `  "${name}": ${text}`;
  });
  return `{\n${members.join(",\n")}\n}`;
}

export async function run(args: string[]): Promise<number> {
  const { values, positionals } = parseCall(args, FLAGS, ["NAME", ...args.map(() => "[key=value]")]);
  const [name = "", ...pairs] = positionals;
  const parameters = uniqueParameters(pairs.map(pairOf));
  const config = loadConfig(values.config);
  const queries = await openQueries(config, createLog({ ...config.log, level: "off", redact: config.redact }));
  const { signal } = new AbortController();
  try {
    if (values.explain) {
      print((values.json ? jsonText : explained)(await queries.explain(name, parameters, signal)));
    } else {
      print((values.json ? jsonText : listed)(await queries.run(name, parameters, signal)));
    }
  } finally {
    await queries.close();
  }
  return 0;
}
