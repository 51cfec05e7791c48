// Lays out the JSON Schemas as the options reference.
import type { JsonSchema } from "@valibot/to-json-schema";

type Node = JsonSchema | boolean | undefined;

const asSchema = (node: Node): JsonSchema => (typeof node === "object" ? node : {});
const choicesOf = (schema: JsonSchema) => (schema.oneOf ?? schema.anyOf ?? []).map(asSchema);
const code = (value: unknown) => `\`${JSON.stringify(value)}\``;

function kindOf(schema: JsonSchema): string {
  if (schema.enum) return schema.enum.map(code).join(", ");
  if (schema.const !== undefined) return code(schema.const);
  const choices = [...new Set(choicesOf(schema).map(kindOf))];
  if (choices.length > 0) return choices.join(" or ");
  return schema.type === "array" ? "list" : String(schema.type ?? "any");
}

/** A row for the option itself, unless it only groups others, and for each option within it. */
function rowsOf(key: string, schema: JsonSchema, isRequired = false): string[] {
  const inner = [schema, ...choicesOf(schema)].flatMap(({ properties = {}, required, items, additionalProperties }) => [
    ...Object.entries(properties).flatMap(([name, node]) =>
      rowsOf(key ? `${key}.${name}` : name, asSchema(node), required?.includes(name)),
    ),
    ...rowsWithin(`${key}[]`, Array.isArray(items) ? undefined : items),
    ...rowsWithin(`${key}.NAME`, additionalProperties),
  ]);
  if (key === "" || key === "$schema" || (inner.length > 0 && !schema.description)) return inner;
  const hasDefault = schema.default !== undefined && inner.length === 0;
  const fallback = isRequired ? "required" : hasDefault ? code(schema.default) : "";
  const cells = [`\`${key}\``, kindOf(schema), fallback, schema.description ?? ""];
  return [`| ${cells.map((cell) => cell.replaceAll("|", "\\|")).join(" | ")} |`, ...inner];
}

const isBelow = (key: string) => (row: string) => !row.startsWith(`| \`${key}\` `);

const rowsWithin = (key: string, node: Node): string[] =>
  typeof node === "object" ? rowsOf(key, node).filter(isBelow(key)) : [];

function section(heading: string, rows: string[]): string {
  return [heading, "", "| Key | Takes | Default | Meaning |", "|---|---|---|---|", ...new Set(rows), ""].join("\n");
}

/** What all kinds have in common stands once. */
function componentSections(noun: string, record: Node): string[] {
  const kinds = choicesOf(asSchema(asSchema(record).additionalProperties)).map((kind) => ({
    type: asSchema(kind.properties?.type).const,
    rows: rowsOf("", kind).filter(isBelow("type")),
  }));
  const common = kinds[0]?.rows.filter((row) => kinds.every(({ rows }) => rows.includes(row))) ?? [];
  const own = kinds.map(({ type, rows }) =>
    section(
      `### \`${type}\` ${noun}`,
      rows.filter((row) => !common.includes(row)),
    ),
  );
  return [section(`## Every ${noun}`, common), ...own];
}

export function optionsPage(config: JsonSchema, rules: JsonSchema): string {
  const { sources, sinks, ...properties } = config.properties ?? {};
  return [
    "# Options reference\n",
    "`npm run reference` writes this page from the declarations that check a configuration.",
    "[Configuration](start/configuration.md) explains the file, its durations and sizes, and `${NAME}`.\n",
    section("## Top level", rowsOf("", { properties })),
    ...componentSections("source", sources),
    ...componentSections("sink", sinks),
    section("## Rules files", rowsOf("", rules)),
  ].join("\n");
}
