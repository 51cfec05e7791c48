// Writes the JSON Schemas, the OpenAPI file and the options reference. `--check` fails if they are stale.
import { resolve } from "node:path";
import { type JsonSchema, toJsonSchema } from "@valibot/to-json-schema";
import type { GenericSchema } from "valibot";
import { configSchema } from "../src/config/schema.ts";
import { RULE_EXTENSIONS } from "../src/processing/registry.ts";
import { rulesFileWith } from "../src/rules/options.ts";
import { openApi } from "./openapi.ts";
import { optionsPage } from "./options-page.ts";

const VARIABLE = { type: "string", pattern: "^\\$\\{.+\\}$" } as const;

/** Checks that JSON Schema can't express are left to `cygnet check`. */
const jsonSchemaOf = (schema: GenericSchema) => toJsonSchema(schema, { errorMode: "ignore", typeMode: "input" });

/** In a configuration, `${NAME}` may stand for any single value. */
function allowVariables(_key: string, node: JsonSchema | null): unknown {
  const isNarrow = node && (Array.isArray(node.enum) || ["number", "integer", "boolean"].includes(String(node.type)));
  if (!isNarrow || typeof node.type !== "string") return node;
  const { description, default: fallback, ...own } = node;
  return { description, default: fallback, anyOf: [own, VARIABLE] };
}

const config = jsonSchemaOf(configSchema);
const rules = jsonSchemaOf(rulesFileWith(RULE_EXTENSIONS));
const files = {
  "routing/config.schema.json": `${JSON.stringify(JSON.parse(JSON.stringify(config), allowVariables))}\n`,
  "routing/rules.schema.json": `${JSON.stringify(rules)}\n`,
  "routing/openapi.json": `${JSON.stringify(openApi(), null, 2)}\n`,
  "docs/options.md": optionsPage(config, rules),
};

for (const [name, text] of Object.entries(files)) {
  const file = Bun.file(resolve(import.meta.dir, "..", name));
  if (!process.argv.includes("--check")) {
    await file.write(text);
  } else if (!(await file.exists()) || (await file.text()) !== text) {
    console.error(`${name} is out of date: run "npm run reference"`);
    process.exitCode = 1;
  }
}
