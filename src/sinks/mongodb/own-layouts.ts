// The `columns` and `rows` layouts, with the members that the SQL sinks have as columns.

import * as v from "valibot";
import type { Verdict } from "../../contracts/sink.ts";
import type { Attribute, Event } from "../../event/event.ts";
import { publicAttribute, stringifyJson } from "../../event/json.ts";
import { packedText } from "../../event/packed.ts";
import { type Instant, instantToMs } from "../../event/time.ts";
import { destinationKey, destinationsBy, type NameRules, storeName, withinBytes } from "../names.ts";
import { DATA_MODELS } from "../options.ts";
import { insertOnce, outcomeOf } from "./insert.ts";
import { type MongoLayout, SYSTEM_DATABASE } from "./layout.ts";
import type { MongodbSinkOptions } from "./options.ts";
import { type Members, MOST_DOCUMENT_BYTES, toBson } from "./values.ts";

const DATABASE: NameRules = { fits: withinBytes(63), forbidden: /[/\\. "$*<>:|?\0]/gu, reserved: SYSTEM_DATABASE };
// With its database's name, a collection's must stay within 235 bytes on a sharded cluster.
const COLLECTION: NameRules = {
  fits: withinBytes(170),
  forbidden: /[$\0]|^\.|\.$|\.(?=\.)/gu,
  reserved: /^(system\.|cygnet_)/,
};
// Queries can't name a member that has a dot, or a $ in front.
const MEMBER: NameRules = { fits: withinBytes(1000), forbidden: /[.\0]|^\$/gu };

const FIXED = /^(_id|_bsontype|time|entity_(id|type)|service_path|gateway|received_at|event_id|extra)$/;

/** A document in the making, and its `extra`: whatever no member holds exactly. */
class DocumentDraft {
  readonly members: Members = new Map();
  private readonly extra = new Map<string, object>();
  private textBytes = 0;

  constructor(id: string, event: Event, time: Instant) {
    this.members.set("_id", id).set("time", new Date(instantToMs(time)));
    if (/[1-9]/.test(time.slice(23))) this.note("cygnet_time", { value: time });
    this.putText("entity_id", event.entityId);
    this.putText("entity_type", event.entityType);
    this.putText("service_path", event.servicePath);
    this.putText("gateway", event.gateway);
    this.members.set("received_at", new Date(instantToMs(event.receivedAt))).set("event_id", event.eventId);
  }

  putText(member: string, text: string): void {
    this.members.set(member, text);
    if (!text.isWellFormed()) this.note(`cygnet_${member}`, { value: text });
  }

  /** `described` tells whether the document has members for the attribute's type and time. */
  putValue(member: string, attribute: Attribute, described: boolean): void {
    const bson = this.members.has(member) ? undefined : toBson(attribute.value);
    if (bson !== undefined) this.members.set(member, bson);
    const text =
      typeof attribute.value === "string" ? attribute.value : bson === undefined && packedText(attribute.value);
    this.textBytes += text ? text.length : 0;
    // The driver would find that out only after copying it twice.
    if (this.textBytes > MOST_DOCUMENT_BYTES) throw new RangeError("the document is too large");
    const { value, type, time, metadata } = publicAttribute(attribute);
    if (bson !== undefined && !metadata && (described || (type === undefined && !time))) return;
    this.note(attribute.name, {
      value: bson === undefined ? value : undefined,
      ...(!described && { type, time }),
      metadata,
    });
  }

  finish(): Members {
    return this.extra.size ? this.members.set("extra", stringifyJson(Object.fromEntries(this.extra))) : this.members;
  }

  private note(name: string, entry: object): void {
    this.extra.set(this.extra.has(name) ? `cygnet_attr_${name}` : name, entry);
  }
}

function columnDocuments(event: Event, members: Map<string, string>): Members[] {
  const draft = new DocumentDraft(event.eventId, event, event.time);
  for (const attribute of event.attrs) {
    const { name } = attribute;
    const member = members.get(name) ?? storeName(FIXED.test(name.toLowerCase()) ? `attr_${name}` : name, MEMBER);
    members.set(name, member);
    draft.putValue(member, attribute, false);
  }
  return [draft.finish()];
}

function valueMember({ value }: Attribute): string {
  if (typeof value === "object") return "value_json";
  return typeof value === "string" ? "value_text" : typeof value === "boolean" ? "value_bool" : "value_number";
}

function rowDocuments(event: Event): Members[] {
  if (event.attrs.length === 0) return [new DocumentDraft(event.eventId, event, event.time).finish()];
  return event.attrs.map((attribute, index) => {
    const draft = new DocumentDraft(`${event.eventId}/${index}`, event, attribute.time ?? event.time);
    draft.putText("name", attribute.name);
    if (attribute.type !== undefined) draft.putText("type", attribute.type);
    draft.putValue(valueMember(attribute), attribute, true);
    return draft.finish();
  });
}

export function databaseOf(url: string): string {
  const named = decodeURIComponent(/^[^/]*\/\/[^/]*\/([^?]*)/.exec(url)?.[1] ?? "");
  // A URL names `admin` to say where the account is.
  return named === "" || SYSTEM_DATABASE.test(named) ? "cygnet" : named;
}

export function ownLayout(options: MongodbSinkOptions): MongoLayout {
  const model = v.parse(v.optional(v.picklist(DATA_MODELS), "by-entity-type"), options.dataModel);
  const grouping = options.names === "original" ? `${model},original` : model;
  const ownDatabase = databaseOf(options.url);
  const documentsOf = options.layout === "rows" ? rowDocuments : columnDocuments;
  return {
    index: { name: "cygnet_entity_time", members: ["entity_id", "time"] },
    expiry: { name: "cygnet_expiry", member: "received_at" },
    destination: destinationsBy(model, (service, name) => {
      const database = service.toLowerCase() === "default" ? ownDatabase : storeName(service, DATABASE);
      const collection = storeName(name, COLLECTION);
      return { key: destinationKey(grouping, database, collection), names: { database, collection } };
    }),
    async write({ destination: { names }, events }, open) {
      const members = new Map<string, string>();
      const inserts = events.flatMap((event, eventIndex) =>
        documentsOf(event, members).map((document) => ({ eventIndex, document })),
      );
      const refusals = new Map<number, Verdict>();
      await insertOnce(await open(String(names.database), String(names.collection)), inserts, refusals);
      return outcomeOf(events.length, refusals);
    },
  };
}
