// What a rules file, and the configuration's `rules`, may say.
import * as v from "valibot";
import { described, text } from "../config/options.ts";

const optionalString = (description: string) => described(description, v.optional(v.string()));
const flag = (description: string) => described(description, v.optional(v.boolean(), false));
const sinkNames = v.pipe(v.array(text), v.nonEmpty('at least one sink; to discard events, use "drop": true'));

const attributeRule = v.strictObject({
  name: optionalString("A pattern for the attribute's name. Unset, any name."),
  type: optionalString('A pattern for its type, which is "" when the sender stated none.'),
  rename: described("A template for the new name.", v.optional(text)),
  retype: described("A template for the new type.", v.optional(text)),
  drop: flag("Removes the attribute."),
});

const rule = v.strictObject({
  name: described("What `cygnet explain` calls the rule. By default its file and number.", v.optional(text)),
  when: described(
    "Patterns, each of which must match its whole field. Unset, every event matches.",
    v.optional(
      v.strictObject({
        source: optionalString("The name of the source that took the message."),
        service: optionalString("The service."),
        servicePath: optionalString("The service path."),
        entityId: optionalString("The entity's id."),
        entityType: optionalString("The entity's type."),
      }),
      {},
    ),
  ),
  set: described(
    "Templates for the new names.",
    v.optional(
      v.strictObject({
        service: optionalString("The new service."),
        servicePath: optionalString("The new service path."),
        entityId: optionalString("The new id."),
        entityType: optionalString("The new type."),
      }),
      {},
    ),
  ),
  attributes: described(
    "Each attribute takes the first of these that matches.",
    v.optional(v.array(attributeRule), []),
  ),
  to: described("The sinks that get the event.", v.optional(sinkNames)),
  drop: flag("Discards the event. It is acknowledged and counted."),
  continue: flag("Lets later rules see the event too, with this rule's changes."),
});

export const rulesFile = v.strictObject({ $schema: v.optional(v.string()), rules: v.array(rule) });
export type RuleOptions = v.InferOutput<typeof rule>;
export type AttributeRuleOptions = v.InferOutput<typeof attributeRule>;

const stage = v.strictObject({
  file: described("A rules, name-mappings or grouping-rules file.", v.optional(text)),
  sources: described(
    "Limits this entry to the events of these sources.",
    v.optional(v.pipe(v.array(text), v.nonEmpty("at least one source"))),
  ),
  to: described("Routes those events to these sinks, as a rule's `to` does.", v.optional(sinkNames)),
});

export const rulesOption = v.union(
  [text, v.array(v.union([text, stage], 'a file name, or an object with "file", "sources" or "to"'))],
  "the name of a rules file, or a list of them",
);
export type RulesOption = v.InferOutput<typeof rulesOption>;
