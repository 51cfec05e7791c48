// The grouping rules of Cygnus up to 2.19.
import { type Document, refuseMistakes } from "../../base/document/document.ts";
import type { RuleSet } from "../rule-set.ts";
import { CygnusFileReader } from "./reader.ts";

const REQUIRED = ["fields", "regex", "destination", "fiware_service_path"];
const FIELDS = ["entityId", "entityType", "servicePath"] as const;

/** Why Cygnus would pass over the rule. */
export function groupingRuleFlaw(members: Record<string, unknown>): { key: string; text: string } | undefined {
  const key = REQUIRED.find((required) => String(members[required] ?? "") === "");
  if (key) return { key, text: `"${key}" is missing or empty` };
  if (String(members.fiware_service_path).startsWith("/")) return undefined;
  return { key: "fiware_service_path", text: '"fiware_service_path" must start with /' };
}

export function compileGroupingRules(document: Document): RuleSet {
  const reader = new CygnusFileReader(document);
  const rules = reader.list(reader.root, "grouping_rules", ["id", ...REQUIRED]).flatMap((entry) => {
    const flaw = groupingRuleFlaw(entry.members);
    if (flaw) {
      reader.warn(entry, flaw.key, `this rule is skipped, as in Cygnus: ${flaw.text}`);
      return [];
    }
    const { fields } = entry.members;
    if (!Array.isArray(fields)) reader.mistakes.add([...entry.path, "fields"], 'expected a list such as ["entityId"]');
    const known = [fields].flat().flatMap((field) => FIELDS.filter((name) => name === field));
    if (known.length < [fields].flat().length) reader.warn(entry, "fields", `only ${FIELDS.join(", ")} add anything`);
    return {
      fields: known,
      label: reader.label(entry),
      pattern: reader.pattern(entry, "regex"),
      destination: reader.text(entry, "destination") ?? "",
      servicePath: reader.text(entry, "fiware_service_path") ?? "",
    };
  });
  refuseMistakes(document, reader.mistakes.all);
  return {
    kind: "grouping-rules",
    ruleCount: rules.length,
    routesTo: [],
    warnings: reader.warnings,
    decide(draft) {
      // After name mappings, those decide only the service.
      const notified = draft.notified ?? draft.identity;
      const { service } = draft.identity;
      delete draft.notified;
      draft.identity = { ...notified, service };
      const rule = rules.find(({ fields, pattern }) => pattern?.matches(fields.map((name) => notified[name]).join("")));
      if (!rule) return;
      // With an empty id, the destination is both the entity's whole name and its type.
      draft.identity = { service, servicePath: rule.servicePath, entityId: "", entityType: rule.destination };
      draft.matched.push(rule.label());
    },
  };
}
