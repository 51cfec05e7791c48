// Runs the examples of a rules file, for `cygnet test` and for a file that comes from a hub.
import { isDeepStrictEqual } from "node:util";
import * as v from "valibot";
import { parseDocument } from "../base/document/document.ts";
import { errorText } from "../base/errors.ts";
import type { Config } from "../config/load.ts";
import { stringifyJson } from "../event/json.ts";
import { Refusal } from "../event/message.ts";
import { RULE_EXTENSIONS } from "../processing/registry.ts";
import { type Example, messageOf } from "../rules/examples.ts";
import { rulesFileWith } from "../rules/options.ts";
import { counted } from "./console/wording.ts";
import { type Explanation, explainMessage, unconnectedSinks } from "./explaining.ts";

export function examplesIn(file: string, text: string) {
  const document = parseDocument(file, text);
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

export async function runExamples(config: Config, listed: ReturnType<typeof examplesIn>) {
  const sinks = await unconnectedSinks(config);
  const results = [];
  for (const { example, ...place } of listed) {
    const problems = await problemsOf(example, explainMessage(config, sinks, messageOf(example), example.source));
    results.push({ ...place, ok: problems.length === 0, problems });
  }
  return results;
}
