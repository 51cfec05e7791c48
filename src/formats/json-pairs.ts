// `fields.pairs`: a list of names and values is one event.
import type { Value, ValueObject } from "../event/event.ts";
import { isValueObject } from "../event/json.ts";
import { Refusal } from "../event/message.ts";
import { memberCount } from "../event/packed.ts";
import { withMember } from "../event/packing.ts";
import { compareInstants, type Instant } from "../event/time.ts";
import { type DecodeContext, nameText } from "./context.ts";
import { isTimeName, type Place, readRecord, timeNameIn } from "./json-record.ts";
import { checkAttributeCount, quoted } from "./limits.ts";
import { asOneItem, MetadataRoom } from "./metadata.ts";
import { valueAt, withoutPath } from "./paths.ts";
import type { Spelling } from "./spellings.ts";
import { DONE, type Document, eachItem, type Steps, withMembers } from "./steps.ts";
import { NOT_A_TIME } from "./time/reader.ts";
import { withUniqueNames } from "./values.ts";

interface Pair {
  name: string;
  value: Value;
  /** Its other members, such as a unit or a time. */
  others: ValueObject;
  timeName: string | undefined;
}

/** Gives each attribute its pair's time and other members. An event with no time of its own takes the latest. */
function completer(pairs: readonly Pair[], context: DecodeContext, spell: Spelling): NonNullable<Place["complete"]> {
  const byName = new Map(pairs.map((pair) => [pair.name, pair]));
  return (attrs, stated, entityId) => {
    const room = new MetadataRoom();
    let latest: Instant | undefined;
    for (const attribute of attrs) {
      const { others = {}, timeName } = byName.get(attribute.name) ?? {};
      const value = timeName && others[timeName];
      const time =
        timeName && context.time(typeof value === "number" ? spell(value) : value, timeName, entityId, "guessed");
      if (time && time !== NOT_A_TIME) attribute.time = time;
      if (attribute.time && (!latest || compareInstants(attribute.time, latest) > 0)) latest = attribute.time;
      const rest = timeName && time !== NOT_A_TIME ? withMember(others, timeName, undefined) : others;
      const count = memberCount(rest);
      if (count === 0) continue;
      attribute.metadata = room.take(count)
        ? Object.entries(rest).map(([name, item]) => ({ name, value: item }))
        : asOneItem(rest);
    }
    for (const attribute of attrs) if (attribute.time === (stated ?? latest)) delete attribute.time;
    return stated ?? latest;
  };
}

/** `around` has the message, if the list is only a part of it. */
export function* readPairs(list: Document, context: DecodeContext, spell: Spelling, around: Place = {}): Steps {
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
    return withMembers(others, isTimeName, (times) => {
      const timeName = context.input.options.fields.time === false ? undefined : timeNameIn(times);
      checkAttributeCount(found.push({ name, value: value ?? null, others, timeName }));
      return DONE;
    });
  });
  if (found.length > 0 && !hasValue)
    throw new Refusal(`no pair has ${quoted(members.value)}, which "fields.pairs.value" names`);
  const pairs = withUniqueNames(found);
  const record = Object.fromEntries(pairs.map(({ name, value }) => [name, value]));
  readRecord(record, context, spell, { ...around, complete: completer(pairs, context, spell) });
}
