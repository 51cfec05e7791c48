import type { Mistake } from "../base/document/document.ts";
import { Mistakes } from "../base/document/mistakes.ts";
import { suggestion } from "../base/document/nearest.ts";
import { planQuery } from "../contracts/query/plan.ts";
import type { ConfigOptions } from "./schema.ts";
import { sinkTypes } from "./sinks.ts";

const STORES = [...sinkTypes].flatMap(([type, { queries }]) => (queries ? [type] : []));

/** What is wrong within each query, and in the names that lead to and from it. */
export function queryMistakes({ queries, sinks, enrich }: ConfigOptions): Mistake[] {
  const mistakes = new Mistakes();
  const parameters = new Map<string, string[]>();
  for (const [name, options] of Object.entries(queries)) {
    const add = (key: string, text: string) => mistakes.add(["queries", name, key], text);
    const { plan, mistakes: own } = planQuery(options);
    parameters.set(name, [...plan.parameters.keys()]);
    for (const { path, text } of own) mistakes.add(["queries", name, ...path], text);
    const type = Object.hasOwn(sinks, options.sink) ? sinks[options.sink]?.type : undefined;
    const answers = type && sinkTypes.get(type)?.queries;
    if (type === undefined) {
      add("sink", `there is no sink "${options.sink}": ${suggestion(options.sink, Object.keys(sinks), "sinks")}`);
    } else if (!answers) {
      add("sink", `a sink of type ${type} answers no queries: use one of ${STORES.join(", ")}`);
    } else if (answers.noSchema && options.schema !== undefined) {
      add("schema", answers.noSchema);
    }
  }
  for (const [name, { query, on = {} }] of Object.entries(enrich)) {
    if (query === undefined) continue;
    const known = parameters.get(query);
    if (!known) {
      const hint = suggestion(query, Object.keys(queries), "queries");
      mistakes.add(["enrich", name, "query"], `there is no query "${query}": ${hint}`);
      continue;
    }
    for (const key of Object.keys(on).filter((key) => !known.includes(key))) {
      const hint = suggestion(key, known, "parameters");
      mistakes.add(["enrich", name, "on", key], `the query has no such parameter: ${hint}`);
    }
  }
  return mistakes.all;
}
