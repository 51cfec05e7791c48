// Cygnus's name mappings, with their oddities: the names of existing tables and columns follow from them.
import { type Document, refuseMistakes } from "../../base/document/document.ts";
import { type AttributeStep, newStepKey, type RuleSet } from "../rule-set.ts";
import { CygnusFileReader, type Entry } from "./reader.ts";

/** From the outside in: each list's key, the keys of its patterns, and those of its new values. */
export const LEVELS = [
  { list: "serviceMappings", patterns: ["originalService"], values: ["newService"] },
  { list: "servicePathMappings", patterns: ["originalServicePath"], values: ["newServicePath"] },
  {
    list: "entityMappings",
    patterns: ["originalEntityId", "originalEntityType"],
    values: ["newEntityId", "newEntityType"],
  },
  {
    list: "attributeMappings",
    patterns: ["originalAttributeName", "originalAttributeType"],
    values: ["newAttributeName", "newAttributeType"],
  },
] as const;

const ANYTHING = "^(.*)";

function entriesAt(reader: CygnusFileReader, parent: Entry, depth: 0 | 1 | 2 | 3): Entry[] {
  const { list, patterns, values } = LEVELS[depth];
  return reader.list(parent, list, [...patterns, ...values, LEVELS.at(depth + 1)?.list ?? list]);
}

/** A pattern with the template that goes with it. */
function renamer(reader: CygnusFileReader, entry: Entry, patternKey: string, templateKey: string) {
  const pattern = reader.pattern(entry, patternKey, ANYTHING);
  const template = reader.text(entry, templateKey);
  const replacement = reader.mistakes.attempt([...entry.path, templateKey], template, (source) =>
    pattern?.compileReplacement(source),
  );
  if (pattern && replacement && !pattern.source.startsWith("^") && pattern.matches("")) {
    const text = `${JSON.stringify(pattern.source)} also matches the empty end of a name, so this is written twice`;
    const isDoubled = pattern.replaceAll("", replacement) !== "";
    if (isDoubled) reader.warn(entry, templateKey, `${text}, as in Cygnus; start the pattern with ^ to avoid that`);
  }
  return {
    matches: (name: string) => pattern?.matches(name),
    rename: (name: string) => (pattern && replacement ? pattern.replaceAll(name, replacement) : name),
  };
}

function literal(reader: CygnusFileReader, entry: Entry, key: string): string | undefined {
  const value = reader.text(entry, key);
  if (/\$[\d{]/.test(value ?? "")) reader.warn(entry, key, "this is taken literally, as in Cygnus: $ names no group");
  return value;
}

function attributeStep(reader: CygnusFileReader, parent: Entry): AttributeStep | undefined {
  const rules = entriesAt(reader, parent, 3).map((entry) => ({
    name: reader.pattern(entry, "originalAttributeName"),
    type: reader.pattern(entry, "originalAttributeType"),
    newName: literal(reader, entry, "newAttributeName"),
    newType: literal(reader, entry, "newAttributeType"),
  }));
  if (rules.length === 0) return undefined;
  return {
    key: newStepKey(),
    change({ name, type }) {
      const rule = rules.find((candidate) => candidate.name?.matches(name) && candidate.type?.matches(type ?? ""));
      return { name: rule?.newName ?? name, type: rule?.newType ?? type };
    },
  };
}

function pathRule(reader: CygnusFileReader, entry: Entry) {
  const entities = entriesAt(reader, entry, 2).map((entity) => ({
    label: reader.label(entity),
    id: renamer(reader, entity, "originalEntityId", "newEntityId"),
    type: reader.pattern(entity, "originalEntityType", ANYTHING),
    newType: literal(reader, entity, "newEntityType"),
    step: attributeStep(reader, entity),
  }));
  if (entities.length === 0 && typeof entry.members.newServicePath === "string") {
    reader.warn(entry, "newServicePath", "with no entityMappings this never applies, as in Cygnus");
  }
  return { ...renamer(reader, entry, "originalServicePath", "newServicePath"), label: reader.label(entry), entities };
}

export function compileNameMappings(document: Document): RuleSet {
  const reader = new CygnusFileReader(document);
  const services = entriesAt(reader, reader.root, 0).map((entry) => ({
    ...renamer(reader, entry, "originalService", "newService"),
    label: reader.label(entry),
    paths: entriesAt(reader, entry, 1).map((path) => pathRule(reader, path)),
  }));
  refuseMistakes(document, reader.mistakes.all);
  return {
    kind: "name-mappings",
    ruleCount: services.length,
    routesTo: [],
    warnings: reader.warnings,
    decide(draft) {
      const { service, servicePath, entityId, entityType } = draft.identity;
      draft.notified = draft.identity;
      const serviceRule = services.find((rule) => rule.matches(service));
      if (!serviceRule) return;
      const path = serviceRule.paths.find(
        (rule) => rule.matches(servicePath) && rule.entities.some(({ type }) => type?.matches(entityType)),
      );
      const entity = path?.entities.find(({ id, type }) => id.matches(entityId) && type?.matches(entityType));
      draft.identity = {
        service: serviceRule.rename(service),
        servicePath: path?.rename(servicePath) ?? servicePath,
        entityId: entity?.id.rename(entityId) ?? entityId,
        entityType: entity?.newType ?? entityType,
      };
      draft.matched.push((entity ?? path ?? serviceRule).label());
      // When no entity rule matches, Cygnus still applies the attribute rules of the last one.
      const step = (entity ?? path?.entities.at(-1))?.step;
      if (step) draft.steps.push(step);
    },
  };
}
