// SenML (RFC 8428), from JSON or CBOR.

import { isIPv6 } from "node:net";
import type { Attribute, Value, ValueObject } from "../event/event.ts";
import { Refusal } from "../event/message.ts";
import { type Instant, instantFromMs } from "../event/time.ts";
import { exactInteger, finiteOrNull } from "../event/values.ts";
import type { DecodeContext, Lookup } from "./context.ts";
import type { Format } from "./format.ts";
import { NAMING_FIELDS, TEXT_OPTIONS, TIME_OPTIONS } from "./input-options.ts";
import { objectIn } from "./json.ts";
import { quoted } from "./limits.ts";
import { EventList } from "./list.ts";
import { valueAt } from "./paths.ts";
import type { Spelling } from "./spellings.ts";
import { DONE, type Document, eachItem, type Steps, withMembers } from "./steps.ts";
import { instantOfNs, isDecimal, isSetClock, scaled, UNSET } from "./time/epoch.ts";
import { unitMetadata } from "./values.ts";

/** In the order of their CBOR labels, which start at -6. */
const LABELS = ["bs", "bv", "bu", "bt", "bn", "bver", "n", "u", "v", "vs", "vb", "s", "t", "ut", "vd"];
const BY_CBOR_LABEL = new Map(LABELS.map((label, index) => [String(index - 6), label]));
const KINDS = new Map([
  ...["bn", "bu", "n", "u", "vs", "vd"].map((label) => [label, "text"] as const),
  ...["bt", "bv", "bs", "v", "s", "t"].map((label) => [label, "a number"] as const),
  ["vb", "true or false"] as const,
]);
const VALUE_LABELS = ["v", "vs", "vb", "vd", "s"];
const RELATIVE_BELOW_NS = 2n ** 28n * 1_000_000_000n;
/** A base is added to every record, so one with thousands of digits would multiply the size of the pack. */
const LARGEST_BASE = Number.MAX_VALUE;

/** Null stands for NaN. */
type Amount = number | bigint | null;

interface Entry extends Partial<Record<"bn" | "bu" | "n" | "u" | "vs" | "vd", string>> {
  bt?: Amount;
  bv?: Amount;
  bs?: Amount;
  v?: Amount;
  s?: Amount;
  t?: Amount;
  vb?: boolean;
}

function kindOf(value: Value): string {
  if (typeof value === "string") return "text";
  if (typeof value === "boolean") return "true or false";
  return value === null || typeof value !== "object" ? "a number" : "a structure";
}

function checkedEntry(record: ValueObject): Entry {
  const entry: ValueObject = {};
  for (const [key, value] of Object.entries(record)) {
    const label = BY_CBOR_LABEL.get(key) ?? key;
    if (label.endsWith("_")) throw new Refusal(`the SenML label ${quoted(label)} must be understood, and is unknown`);
    const kind = KINDS.get(label);
    if (kind === kindOf(value)) entry[label] = value;
    else if (kind && value !== null) throw new Refusal(`the SenML field "${label}" is not ${kind}`);
  }
  return entry;
}

function sum(base: Amount | undefined, own: Amount): Amount {
  if (base === undefined) return own;
  if (base === null || own === null) return null;
  if (base > LARGEST_BASE || base < -LARGEST_BASE) throw new Refusal("a SenML base value is too large");
  const isExact = (amount: number | bigint) => typeof amount === "bigint" || Number.isSafeInteger(amount);
  return isExact(base) && isExact(own)
    ? exactInteger(BigInt(base) + BigInt(own))
    : finiteOrNull(Number(base) + Number(own));
}

/** An IPv6 or MAC address, whose last colon does not set a name apart. */
function isAddress(name: string): boolean {
  return name.includes(":") && (isIPv6(name) || /^[\da-f]{2}(?::[\da-f]{2}){5}$/i.test(name));
}

function namesOf({ bn = "", n = "" }: Entry): { entity?: string; name: string } {
  if ((bn === "" || bn.endsWith("::")) && isAddress(bn + n)) return { entity: bn + n, name: "" };
  if (bn.startsWith("/")) return { name: (bn + n).slice(1) };
  if (bn) return { entity: /[:/]/.test(bn.slice(-1)) ? bn.slice(0, -1) : bn, name: n };
  if (/^urn:dev:[^:]+:[^:/]+$/.test(n)) return { entity: n, name: "" };
  const split = Math.max(n.lastIndexOf(":"), n.lastIndexOf("/"));
  return split < 0 ? { name: n } : { entity: n.slice(0, split), name: n.slice(split + 1) };
}

function timeOf({ bt, t }: Entry, context: DecodeContext, spell: Spelling): { time?: Instant; isRelative?: boolean } {
  if (!bt && !t) return {};
  const parts = [bt ?? 0, t ?? 0].map((seconds) => (typeof seconds === "number" ? spell(seconds) : String(seconds)));
  const ns = parts.every(isDecimal) ? parts.reduce((total, seconds) => total + scaled(seconds, 9), 0n) : undefined;
  if (ns === 0n) return {};
  const isRelative = ns !== undefined && ns < RELATIVE_BELOW_NS;
  const baseNs = isRelative ? BigInt(Math.floor(context.arrival.receivedAtMs)) * 1_000_000n : 0n;
  // On a gateway whose clock is not set, a relative time falls in 1970. It is kept, so that it can be corrected.
  const isEarly = isRelative && !isSetClock(context.arrival.receivedAtMs) && baseNs + ns >= 0n;
  const instant = isEarly
    ? instantFromMs(Number((baseNs + ns) / 1_000_000n))
    : ns === undefined
      ? undefined
      : instantOfNs(baseNs + ns);
  if (!instant)
    throw new Refusal(`the SenML time ${quoted(parts.join(" + "))} is impossible: "bt" and "t" are seconds`);
  if (instant === UNSET) return {};
  return isRelative ? { time: instant, isRelative } : { time: context.times.ifSet(instant) };
}

function contentOf(entry: Entry): Omit<Attribute, "name"> | undefined {
  const total = entry.s === undefined ? undefined : sum(entry.bs, entry.s);
  const value = entry.v === undefined ? (entry.vs ?? entry.vb ?? entry.vd) : sum(entry.bv, entry.v);
  if (value === undefined && total === undefined) return undefined;
  const unit = entry.u ?? entry.bu;
  const metadata = unit ? unitMetadata(unit) : [];
  if (value !== undefined && total !== undefined) metadata.push({ name: "sum", value: total });
  const content = { value: value === undefined ? (total ?? null) : value };
  return metadata.length > 0 ? { ...content, metadata } : content;
}

const isKnown = (key: string) => LABELS.includes(key) || BY_CBOR_LABEL.has(key);

/** Of the unknown ones, only the first is ever named, and the first that must be understood. */
function labelsThatMatter(): (key: string) => boolean {
  let [unknown, demanding] = [0, 0];
  return (key) => isKnown(key) || (key.endsWith("_") ? demanding++ : unknown++) === 0;
}

/** A record with no value only sets base fields. If it has anything else, it is not SenML as RFC 8428 has it. */
function refuseUnknownLabels(record: ValueObject): void {
  const unknown = Object.keys(record).find((key) => !isKnown(key));
  if (unknown === undefined) return;
  throw new Refusal(`a SenML record has no value, but the unknown label ${quoted(unknown)}: check "format"`);
}

function* readSenml(pack: Document, context: DecodeContext, spell: Spelling): Steps {
  const list = new EventList(context);
  let bases: Entry = {};
  /** It holds on into parts of a long pack for which `spell` no longer knows it. */
  let baseTime = { number: Number.NaN, digits: "" };
  const spellAny: Spelling = (number) => (number === baseTime.number ? baseTime.digits : spell(number));
  let firstWithoutValue: ValueObject | undefined;
  let hasValues = false;
  /** `record` may lack unknown labels that `whole` has. */
  function readRecord(record: ValueObject, whole: ValueObject): Steps {
    const own = checkedEntry(record);
    if (typeof own.bt === "number") baseTime = { number: own.bt, digits: spell(own.bt) };
    const entry = { ...bases, ...own };
    bases = { bn: entry.bn, bt: entry.bt, bu: entry.bu, bv: entry.bv, bs: entry.bs };
    const content = contentOf(entry);
    if (!content) {
      if (entry.n !== undefined) refuseUnknownLabels(record);
      firstWithoutValue ??= record;
      return DONE;
    }
    hasValues = true;
    const { entity, name } = namesOf(entry);
    const lookUp: Lookup = (path) => valueAt(whole, path);
    const entityId = context.entityId(lookUp, entity);
    const { time, isRelative } = timeOf(entry, context, spellAny);
    context.timeSource = isRelative ? "SenML's time, counted from the arrival" : undefined;
    const attribute = { name: name || "value", ...content };
    const reading = list.add(entityId, context.entityType(lookUp), time ?? context.queryTime(entityId), attribute);
    if (isRelative) reading.isTimeRelative = true;
    return DONE;
  }
  yield* eachItem(pack, context, (item) => {
    const whole = objectIn(item, "the SenML pack");
    return withMembers(whole, labelsThatMatter(), (record) => readRecord(record, whole));
  });
  if (!hasValues && firstWithoutValue) refuseUnknownLabels(firstWithoutValue);
  yield* list.close();
}

export const senml: Format = {
  name: "senml",
  uses: [...TIME_OPTIONS, ...TEXT_OPTIONS, ...NAMING_FIELDS],
  contentTypes: ["application/senml+json", "application/senml+cbor"],
  fitsDocument: (first, isInArray) =>
    isInArray &&
    (first.bn !== undefined || (first.n !== undefined && VALUE_LABELS.some((label) => first[label] !== undefined))),
  readDocument: readSenml,
};
