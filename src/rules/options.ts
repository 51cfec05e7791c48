// What a rules file, and the configuration's `rules`, may say.
import * as v from "valibot";
import { described, duration, flag, text } from "../base/options.ts";
import { example } from "./examples.ts";
import type { RuleExtension } from "./extension.ts";

const optionalString = (description: string) => described(description, v.optional(v.string()));
export const sinkNames = v.pipe(v.array(text), v.nonEmpty('at least one sink; to discard events, use "drop": true'));

export const someTime = v.pipe(duration, v.minValue(1, "a duration above zero"));

export const someOf = <S extends v.GenericSchema>(item: S, noun: string) =>
  v.pipe(v.array(item), v.nonEmpty(`at least one ${noun}`));

export const finite = v.pipe(v.number(), v.finite("a finite number"));
const optionalNumber = (description: string) => described(description, v.optional(finite));
const scalar = v.union([v.string(), finite, v.boolean(), v.null()], "text, a number, true, false or null");

const valueTest = v.pipe(
  v.strictObject({
    eq: described("The value is this.", v.optional(scalar)),
    ne: described("The value is anything but this.", v.optional(scalar)),
    gt: optionalNumber("It is a number above this."),
    gte: optionalNumber("It is a number of at least this."),
    lt: optionalNumber("It is a number below this."),
    lte: optionalNumber("It is a number of at most this."),
    in: described("The value is one of these.", v.optional(v.pipe(v.array(scalar), v.nonEmpty("at least one value")))),
    exists: described("Whether the event has the attribute. The other tests need it to.", v.optional(v.boolean())),
  }),
  v.check((test) => Object.keys(test).length > 0, 'a test such as { "gt": 80 }'),
  v.check((test) => test.exists !== false || Object.keys(test).length === 1, 'no other test beside "exists": false'),
);
export type ValueTestOptions = v.InferOutput<typeof valueTest>;

const attributeRule = (added: v.ObjectEntries) =>
  v.strictObject({
    name: optionalString("A pattern for the attribute's name. Unset, any name."),
    type: optionalString('A pattern for its type, which is "" when the sender stated none.'),
    rename: described("A template for the new name.", v.optional(text)),
    retype: described("A template for the new type.", v.optional(text)),
    map: described(
      "Values to replace, and what replaces each. These are not scaled or cast.",
      v.optional(v.record(v.string(), scalar)),
    ),
    scale: optionalNumber("Multiplies a number, or text that spells one."),
    offset: optionalNumber("Is added after `scale`."),
    cast: described(
      "Converts the value, after `scale` and `offset`. One that can't be converted stays as it is.",
      v.optional(v.picklist(["number", "integer", "string", "boolean"])),
    ),
    ...(added as object),
    drop: flag("Removes the attribute."),
  });

const rule = (added: (level: RuleExtension["level"]) => v.ObjectEntries) =>
  v.strictObject({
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
          origin: optionalString("The site that it came from, or else the gateway that first accepted it."),
          if: described("An expression over the attributes, which must be true.", v.optional(text)),
          attrs: described("Tests on values, by the attribute's name.", v.optional(v.record(v.string(), valueTest))),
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
      v.optional(v.array(attributeRule(added("attribute"))), []),
    ),
    compute: described(
      "New attributes, each with the expression that gives its value.",
      v.optional(v.record(text, text), {}),
    ),
    ...(added("rule") as object),
    to: described("The sinks that get the event.", v.optional(sinkNames)),
    urgent: flag("Sends the event at once, ahead of any backlog, batch timeout, deadband and budget."),
    drop: flag("Discards the event. It is acknowledged and counted."),
    continue: flag("Lets later rules see the event too, with this rule's changes."),
  });

export const rulesFileWith = (extensions: readonly RuleExtension[]) =>
  v.strictObject({
    $schema: v.optional(v.string()),
    rules: v.array(
      rule((level) => Object.assign({}, ...extensions.map((each) => each.level === level && each.options))),
    ),
    examples: described("Messages and what they must become, for `cygnet test`.", v.optional(v.array(example), [])),
  });
export type RuleOptions = v.InferOutput<ReturnType<typeof rule>>;
export type AttributeRuleOptions = v.InferOutput<ReturnType<typeof attributeRule>>;

const stage = v.strictObject({
  file: described("A rules, name-mappings or grouping-rules file.", v.optional(text)),
  from: described("A `hub` sink, whose hub gives the rules file.", v.optional(text)),
  sources: described(
    "Limits this entry to the events of these sources.",
    v.optional(v.pipe(v.array(text), v.nonEmpty("at least one source"))),
  ),
  to: described("Routes those events to these sinks, as a rule's `to` does.", v.optional(sinkNames)),
});

export const rulesOption = v.union(
  [text, v.array(v.union([text, stage], 'a file name, or an object with "file", "from", "sources" or "to"'))],
  "the name of a rules file, or a list of them",
);
export type RulesOption = v.InferOutput<typeof rulesOption>;
