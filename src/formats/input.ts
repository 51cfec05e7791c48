// Inputs, compiled once, and the choice of one for a message.

import { type Message, Refusal } from "../event/message.ts";
import type { Codec } from "./codec/codec.ts";
import { type InputOptions, TEMPLATES } from "./input-options.ts";
import { quoted } from "./limits.ts";
import { captureNames, compileMatch, type Matcher } from "./match.ts";
import { fillTemplate, parseTemplate, type Template } from "./template.ts";
import { compileTimeFormat, type TimeFormat } from "./time/written.ts";
import { type Zone, zoneOf } from "./time/zone.ts";

/** Where a record holds something: one path, or a template of several. */
export interface Field extends Template {
  text: string;
}

type Filler = (captures: readonly string[], message: Message) => string | undefined;

export interface Input {
  options: InputOptions;
  match: Matcher;
  captureNames: string[];
  templates: Partial<Record<(typeof TEMPLATES)[number], Filler | undefined>>;
  fields: Record<"entityId" | "entityType" | "time", Field | undefined>;
  /** The paths that `fields` uses, which are not attributes. */
  usedPaths: string[];
  zone: Zone;
  timeFormat: TimeFormat | undefined;
  /** Set by `createDecoder`, since opening one takes time. */
  codec?: Codec;
}

export interface Matched {
  input: Input;
  captures: readonly string[];
}

/** The address without a path's query string, which may hold a key. */
export function plainAddress({ kind, address }: Pick<Message, "kind" | "address">): string {
  const queryStart = kind === "path" ? address.indexOf("?") : -1;
  return queryStart < 0 ? address : address.slice(0, queryStart);
}

function builtInValue(name: string, message: Message): string | undefined {
  if (name === "topic") return plainAddress(message);
  return name === "clientId" ? message.clientId : message.user;
}

function compileFiller(key: (typeof TEMPLATES)[number], options: InputOptions): Filler | undefined {
  const names = captureNames(options.match);
  const template = options[key] === undefined ? undefined : parseTemplate(options[key]);
  if (!template) {
    const index = names.indexOf(key);
    return index < 0 ? undefined : (captures) => captures[index];
  }
  return (captures, message) =>
    fillTemplate(template, (name) => captures[names.indexOf(name)] ?? builtInValue(name, message));
}

function compileField(text: string | undefined): Field | undefined {
  if (text === undefined) return undefined;
  const template = parseTemplate(text);
  return template?.names.length ? { ...template, text } : { literals: ["", ""], names: [text], text };
}

export function compileInput(options: InputOptions, kind: Message["kind"]): Input {
  const fields = {
    entityId: compileField(options.fields.entityId),
    entityType: compileField(options.fields.entityType),
    time: compileField(options.fields.time || undefined),
  };
  return {
    options,
    match: compileMatch(options.match, kind),
    captureNames: captureNames(options.match),
    templates: Object.fromEntries(TEMPLATES.map((key) => [key, compileFiller(key, options)])),
    fields,
    usedPaths: Object.values(fields).flatMap((field) => field?.names ?? []),
    zone: zoneOf(options.timeZone),
    timeFormat: options.timeFormat === undefined ? undefined : compileTimeFormat(options.timeFormat),
  };
}

export function findInput(inputs: readonly Input[], address: string): Matched | undefined {
  for (const input of inputs) {
    const captures = input.match(address);
    if (captures) return { input, captures };
  }
  return undefined;
}

export function chooseInput(inputs: readonly Input[], message: Message): Matched {
  const address = plainAddress(message);
  const matched = findInput(inputs, address);
  if (matched) return matched;
  throw new Refusal(`no input matches the ${message.kind} ${quoted(address)}: add one to "inputs"`, "unmatched");
}
