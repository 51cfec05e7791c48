// `fields.pairs`: a list of names and values is one event.
import type { Value, ValueObject } from "../event/event.ts";
import { isValueObject } from "../event/json.ts";
import { Refusal } from "../event/message.ts";
import { compareInstants, type Instant } from "../event/time.ts";
import { type DecodeContext, nameText } from "./context.ts";
import { type Place, readRecord, timeNameIn } from "./json-record.ts";
import type { Spelling } from "./json-text.ts";
import { checkAttributeCount, quoted } from "./limits.ts";
import { valueAt, withoutPath } from "./paths.ts";
import { DONE, type Document, eachItem, type Steps } from "./steps.ts";
import { NOT_A_TIME } from "./time/reader.ts";
import { withUniqueNames } from "./values.ts";

interface Pair {
  name: string;
  value: Value;
  /** Its other members, such as a unit or a time. */
  others: ValueObject;
}

/** Gives each attribute its pair's time and other members. An event with no time of its own takes the latest. */
function completer(pairs: readonly Pair[], context: DecodeContext, spell: Spelling): NonNullable<Place["complete"]> {
  const byName = new Map(pairs.map(({ name, others }) => [name, others]));
  return (attrs, stated, entityId) => {
    let latest: Instant | undefined;
    for (const attribute of attrs) {
      const others = byName.get(attribute.name) ?? {};
      const timeName = context.input.options.fields.time === false ? undefined : timeNameIn(others);
      const value = timeName && others[timeName];
      const time =
        timeName && context.time(typeof value === "number" ? spell(value) : value, timeName, entityId, "guessed");
      if (time && time !== NOT_A_TIME) attribute.time = time;
      if (attribute.time && (!latest || compareInstants(attribute.time, latest) > 0)) latest = attribute.time;
      const metadata = Object.entries(others).filter(([name]) => name !== timeName || time === NOT_A_TIME);
      if (metadata.length > 0) attribute.metadata = metadata.map(([name, item]) => ({ name, value: item }));
    }
    for (const attribute of attrs) if (attribute.time === (stated ?? latest)) delete attribute.time;
    return stated ?? latest;
  };
}

/** `message` is what lies around the list, if anything does. */
export function* readPairs(list: Document, context: DecodeContext, spell: Spelling, message?: ValueObject): Steps {
  const members = context.input.options.fields.pairs ?? { name: "", value: "" };
  const found: Pair[] = [];
  let hasValue = false;
  yield* eachItem(list, context, (item, index) => {
    const name = nameText(valueAt(item, members.name));
    if (name === undefined || !isValueObject(item)) {
      throw new Refusal(`pair ${index + 1} lacks ${quoted(members.name)}, which "fields.pairs.name" names`);
    }
    const others = withoutPath(withoutPath(item, members.name), members.value);
    const value = valueAt(item, members.value);
    hasValue ||= value !== undefined;
    checkAttributeCount(found.push({ name, value: value ?? null, others }));
    return DONE;
  });
  if (found.length > 0 && !hasValue)
    throw new Refusal(`no pair has ${quoted(members.value)}, which "fields.pairs.value" names`);
  const pairs = withUniqueNames(found);
  const record = Object.fromEntries(pairs.map(({ name, value }) => [name, value]));
  readRecord(record, context, spell, { message, complete: completer(pairs, context, spell) });
}
