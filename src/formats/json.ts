// Plain JSON or CBOR: where in a message the records are.

import type { Value, ValueObject } from "../event/event.ts";
import { isNested, isValueObject, stringifyJson } from "../event/json.ts";
import { Refusal } from "../event/message.ts";
import { entriesOf } from "../event/packed.ts";
import type { DecodeContext } from "./context.ts";
import type { Format } from "./format.ts";
import { unwrapped } from "./inner-json.ts";
import { RECORD_OPTIONS, SHAPE_OPTIONS } from "./input-options.ts";
import { readPairs } from "./json-pairs.ts";
import { isTimeName, type Place, readRecord } from "./json-record.ts";
import { checkAttributeCount, checkWidth, isTooWide, MAX_ATTRIBUTES, quoted } from "./limits.ts";
import { valueAt, withoutPath } from "./paths.ts";
import type { Spelling } from "./spellings.ts";
import { DONE, type Document, eachItem, isList, type Steps, withMembers } from "./steps.ts";

const EACH_ELEMENT = "[]";
const EACH_MEMBER = "*";
const WILDCARD = /(\[\]|(?<=^|\.)\*(?=$|[.[]))/;

export function objectIn(item: Value, subject = "the message"): ValueObject {
  if (isValueObject(item)) return item;
  const advice = subject === "the message" ? ': for a bare value, set "format" to "value"' : "";
  throw new Refusal(`${subject} is neither an object nor an array of objects${advice}`);
}

/** What is too wide for an event is not gone through. It refuses the message as soon as a record is to inherit it. */
const inherited = (shared: ValueObject, more: ValueObject) => [shared, more].find(isTooWide) ?? { ...shared, ...more };

/** Follows `fields.records` through a message. Each record inherits the members that lie beside its way. */
class RecordWalk {
  private readonly steps: string[];
  /** A path without wildcards names an array of objects, and nothing else will do. */
  private readonly isPlain: boolean;

  constructor(
    private readonly path: string,
    private readonly context: DecodeContext,
    private readonly spell: Spelling,
  ) {
    this.isPlain = !WILDCARD.test(path);
    const steps = path.split(WILDCARD).map((step) => step.replace(/^\.|\.$/g, ""));
    this.steps = this.isPlain ? [path, EACH_ELEMENT] : steps.filter((step) => step !== "");
  }

  /** A message that is an array is gone through whether or not the path starts with []. */
  read(document: Document): Steps {
    const start = isList(document) && this.steps[0] === EACH_ELEMENT ? 1 : 0;
    return eachItem(document, this.context, (item, index) =>
      this.follow(item, start, {}, 0, isList(document) ? { index } : {}),
    );
  }

  private follow(found: Value, at: number, shared: ValueObject, sharedBytes: number, place: Place): Steps {
    const { context, steps } = this;
    const value = unwrapped(found);
    const isLastArray =
      at >= steps.length && Array.isArray(value) && steps.at(-1) !== EACH_ELEMENT && at === steps.length;
    const step = isLastArray ? EACH_ELEMENT : steps[at];
    if (step === undefined) {
      const own = this.isPlain ? objectIn(value, quoted(this.path)) : isValueObject(value) ? value : { value };
      context.charge(sharedBytes);
      checkWidth(own);
      checkWidth(shared);
      readRecord({ ...shared, ...own }, context, this.spell, { ...place, own });
      return DONE;
    }
    if (step === EACH_ELEMENT) {
      if (!Array.isArray(value)) throw this.misfit("is not an array");
      return eachItem(value, context, (item, index) =>
        this.follow(item, at + 1, shared, sharedBytes, { ...place, index }),
      );
    }
    if (!isValueObject(value)) throw this.misfit("leads through something that is not an object");
    if (step === EACH_MEMBER) return this.branch(value, at, shared, sharedBytes, place);
    const child = valueAt(value, step);
    if (child === undefined) throw this.misfit(this.isPlain ? "is not an array" : `needs a member ${quoted(step)}`);
    const beside = withoutPath(value, step);
    return this.follow(child, at + 1, inherited(shared, beside), sharedBytes + stringifyJson(beside).length, place);
  }

  /** The members that `*` stands for. Plain values beside objects, such as one time for all devices, are inherited. */
  private *branch(object: ValueObject, at: number, shared: ValueObject, sharedBytes: number, place: Place): Steps {
    const plain: [string, Value][] = [];
    let hasNested = false;
    for (const entry of entriesOf(object)) {
      if (isNested(entry[1])) hasNested = true;
      else if (plain.length <= MAX_ATTRIBUTES) plain.push(entry);
      if (this.context.isPauseDue()) yield;
    }
    if (hasNested) checkAttributeCount(plain.length);
    const beside = hasNested ? Object.fromEntries(plain) : {};
    const [wider, widerBytes] = [inherited(shared, beside), sharedBytes + stringifyJson(beside).length];
    for (const [key, child] of entriesOf(object)) {
      if (isNested(child) === hasNested) yield* this.follow(child, at + 1, wider, widerBytes, { ...place, key });
      if (this.context.isPauseDue()) yield;
    }
  }

  private misfit(cause: string): Refusal {
    return new Refusal(`${quoted(this.path)}, which "fields.records" names, ${cause}`);
  }
}

function readPart(message: ValueObject, path: string, context: DecodeContext, spell: Spelling): Steps {
  const part = unwrapped(valueAt(message, path));
  if (part === undefined) throw new Refusal(`the message lacks ${quoted(path)}, which "fields.readings" names`);
  return withMembers(message, isTimeName, (messageTimes) => {
    if (context.input.options.fields.pairs) return readPairs(part, context, spell, { message, messageTimes });
    return eachItem(part, context, (item, index) => {
      readRecord(objectIn(item, quoted(path)), context, spell, { message, messageTimes, index });
      return DONE;
    });
  });
}

function readJson(document: Document, context: DecodeContext, spell: Spelling): Steps {
  const { records, readings, pairs } = context.input.options.fields;
  if (records) return new RecordWalk(records, context, spell).read(document);
  if (pairs && !readings) return readPairs(document, context, spell);
  return eachItem(document, context, (item, index) => {
    if (readings) return readPart(objectIn(item), readings, context, spell);
    readRecord(objectIn(item), context, spell, { index });
    return DONE;
  });
}

export const json: Format = {
  name: "json",
  uses: [...RECORD_OPTIONS, ...SHAPE_OPTIONS],
  contentTypes: ["application/cbor"],
  readDocument: readJson,
};
