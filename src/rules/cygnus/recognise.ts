import type { RuleSet } from "../rule-set.ts";
import { compileGroupingRules } from "./grouping-rules.ts";
import { parseLenientDocument } from "./lenient-json.ts";
import { compileNameMappings } from "./name-mappings.ts";

/** Goes by the text, so that a broken file is still read, and reported on, as what it is. */
export function compileIfCygnus(file: string, text: string): RuleSet | undefined {
  const code = text.replace(/^[ \t]*(#|\/\/).*/gm, "");
  const key = /"(rules)"\s*:|\b(serviceMappings|grouping_rules)["']?\s*[:=]/.exec(code);
  if (key?.[2] === "grouping_rules") return compileGroupingRules(parseLenientDocument(file, text));
  const isMappings = key?.[2] === "serviceMappings" || /^\s*\{\s*\}\s*$/.test(code);
  return isMappings ? compileNameMappings(parseLenientDocument(file, text)) : undefined;
}
