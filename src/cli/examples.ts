// `cygnet test`.
import { examplesIn, runExamples } from "../admin/examples.ts";
import { readNamedFile } from "../base/document/document.ts";
import { loadConfig } from "../config/load.ts";
import { CONFIG_FLAG, JSON_FLAG, parseCall, report } from "./command.ts";

export const help = `Usage: cygnet test [--config FILE] [--json]

Sends each message under "examples" in the rules files through the inputs and the rules, and compares the result with
what the example expects. It opens no channel and no connection. Exits with 1 if an example fails, or there is none.

An example, beside "rules":

  "examples": [{ "path": "/ingest/Room/r1", "body": { "temp": 21.5 },
                 "expect": [{ "entityId": "r1", "attrs": { "temperature": 21.5 }, "to": ["history"] }] }]`;

export async function run(args: string[]): Promise<number> {
  const { values } = parseCall(args, { ...CONFIG_FLAG, ...JSON_FLAG });
  const config = loadConfig(values.config);
  const files = new Set(config.rules.files.flatMap(({ path, ruleSet }) => (ruleSet.kind === "rules" ? [path] : [])));
  const listed = [...files].flatMap((file) => examplesIn(file, readNamedFile(file)));
  if (listed.length === 0) throw new Error('no rules file lists "examples": "cygnet test --help" shows one');
  const examples = await runExamples(config, listed);
  const failed = examples.filter(({ ok }) => !ok).length;
  const passed = examples.length - failed;
  const lines = examples.flatMap(({ ok, name, file, line, problems }) =>
    ok ? [`ok      ${name}`] : [`FAILED  ${name} (${file}:${line})`, ...problems.map((text) => `        ${text}`)],
  );
  report(values.json, { passed, failed, examples }, [...lines, `${passed} passed, ${failed} failed`]);
  return failed > 0 ? 1 : 0;
}
