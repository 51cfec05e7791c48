// `cygnet test`.
import { isDeepStrictEqual } from "node:util";
import * as v from "valibot";
import { counted } from "../admin/console/wording.ts";
import { type Explanation, explainMessage, unconnectedSinks } from "../admin/explaining.ts";
import { parseDocument, readNamedFile } from "../base/document/document.ts";
import { errorText } from "../base/errors.ts";
import { loadConfig } from "../config/load.ts";
import { stringifyJson } from "../event/json.ts";
import { Refusal } from "../event/message.ts";
import { RULE_EXTENSIONS } from "../processing/registry.ts";
import { type Example, messageOf } from "../rules/examples.ts";
import { rulesFileWith } from "../rules/options.ts";
import { CONFIG_FLAG, JSON_FLAG, parseCall, report } from "./command.ts";

export const help = `Usage: cygnet test [--config FILE] [--json]

Sends each message under "examples" in the rules files through the inputs and the rules, and compares the result with
what the example expects. It opens no channel and no connection. Exits with 1 if an example fails, or there is none.

An example, beside "rules":

  "examples": [{ "path": "/ingest/Room/r1", "body": { "temp": 21.5 },
                 "expect": [{ "entityId": "r1", "attrs": { "temperature": 21.5 }, "to": ["history"] }] }]`;

function examplesIn(file: string) {
  const document = parseDocument(file, readNamedFile(file));
  return v.parse(rulesFileWith(RULE_EXTENSIONS), document.value).examples.map((example, index) => {
    const name = example.name ?? example.topic ?? example.path ?? example.file;
    return { example, name, file, line: document.lineOf(["examples", index]) };
  });
}

function differences(expected: NonNullable<Example["expect"]>[number], explanation: Explanation): string[] {
  const { event, rules, destinations, deadLetters = {}, alarms = [], problems = [] } = explanation;
  const attrs = Object.fromEntries(Object.entries(event.attrs).map(([name, { value }]) => [name, value]));
  const actual: Record<string, unknown> = {
    ...event,
    attrs,
    rules,
    alarms: alarms.toSorted(),
    to: Object.keys(destinations).sort(),
  };
  const wrong = Object.entries({
    ...expected,
    alarms: expected.alarms?.toSorted(),
    to: expected.to?.toSorted(),
  }).flatMap(([key, wanted]) => {
    // A rules file holds numbers as doubles, so both sides are compared as such.
    const [found, text] = [stringifyJson(actual[key]), JSON.stringify(wanted)];
    const isRight = wanted === undefined || isDeepStrictEqual(JSON.parse(found), JSON.parse(text));
    return isRight ? [] : [`expected "${key}" to be ${text}, found ${found}`];
  });
  return [
    ...wrong,
    ...problems,
    ...Object.entries(deadLetters).map(([sink, why]) => `a dead letter of sink "${sink}": ${why}`),
  ];
}

async function problemsOf({ expect, refused }: Example, explaining: ReturnType<typeof explainMessage>) {
  try {
    const { explanations } = await explaining;
    if (expect?.length !== explanations.length) {
      return [
        `expected ${expect ? counted(expect.length, "event") : "a refusal"}, found ${counted(explanations.length, "event")}`,
      ];
    }
    return explanations.flatMap((explanation, index) =>
      differences(expect[index] ?? {}, explanation).map((text) => `event ${index + 1}: ${text}`),
    );
  } catch (error) {
    if (!(error instanceof Refusal)) return [errorText(error)];
    if (refused === undefined) return [`the message is refused: ${error.message}`];
    return error.message.includes(refused) ? [] : [`expected a refusal with "${refused}", found: ${error.message}`];
  }
}

export async function run(args: string[]): Promise<number> {
  const { values } = parseCall(args, { ...CONFIG_FLAG, ...JSON_FLAG });
  const config = loadConfig(values.config);
  const files = new Set(config.rules.files.flatMap(({ path, ruleSet }) => (ruleSet.kind === "rules" ? [path] : [])));
  const listed = [...files].flatMap(examplesIn);
  if (listed.length === 0) throw new Error('no rules file lists "examples": "cygnet test --help" shows one');
  const sinks = await unconnectedSinks(config);
  const examples = [];
  for (const { example, ...place } of listed) {
    const problems = await problemsOf(example, explainMessage(config, sinks, messageOf(example), example.source));
    examples.push({ ...place, ok: problems.length === 0, problems });
  }
  const failed = examples.filter(({ ok }) => !ok).length;
  const passed = examples.length - failed;
  const lines = examples.flatMap(({ ok, name, file, line, problems }) =>
    ok ? [`ok      ${name}`] : [`FAILED  ${name} (${file}:${line})`, ...problems.map((text) => `        ${text}`)],
  );
  report(values.json, { passed, failed, examples }, [...lines, `${passed} passed, ${failed} failed`]);
  return failed > 0 ? 1 : 0;
}
