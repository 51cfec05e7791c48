import type { Mistake } from "../base/document/document.ts";
import { Mistakes } from "../base/document/mistakes.ts";
import type { ConfigOptions } from "../config/schema.ts";

/** The names in `rollups` and `enrich` that lead nowhere. */
export function processingMistakes({ rollups, enrich, sinks }: ConfigOptions): Mistake[] {
  const mistakes = new Mistakes();
  for (const [name, { to }] of Object.entries(rollups)) {
    mistakes.requireKnown(["rollups", name, "to"], to, Object.keys(sinks), "sink");
  }
  for (const [name, { file, on }] of Object.entries(enrich)) {
    if (file === undefined || !on || Object.keys(on).length > 0) continue;
    mistakes.add(["enrich", name, "on"], 'expected a column and a field, such as { "device": "entityId" }');
  }
  return mistakes.all;
}
