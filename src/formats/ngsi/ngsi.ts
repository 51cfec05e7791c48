// NGSI v1, v2 and LD: notifications, batch updates and single entities.

import type { Attribute, Value, ValueObject } from "../../event/event.ts";
import { isValueObject } from "../../event/json.ts";
import { type Message, Refusal } from "../../event/message.ts";
import { compareInstants, type Instant } from "../../event/time.ts";
import { withLeadingSlash } from "../../event/values.ts";
import { type DecodeContext, fieldValue, type Lookup, nameText } from "../context.ts";
import type { Format } from "../format.ts";
import { RECORD_OPTIONS } from "../input-options.ts";
import { isTimeName } from "../json-record.ts";
import { member, valueAt } from "../paths.ts";
import { DONE, type Document, eachItem, isList, itemsOf, LongList, type Steps, withMembers } from "../steps.ts";
import { NOT_A_TIME } from "../time/reader.ts";
import { AttributeList, entityMembers, isInstanceList, isWrapped, type TimeOf, v1Members } from "./attributes.ts";

interface Layout {
  /** Attributes are plain values, even those that look wrapped. */
  simplified: boolean;
  /** The entity came in no notification or batch. */
  isBare: boolean;
}

type Headers = Message["headers"];

const MEMBERS_AT_ONCE = 200;
const USED_HEADER = /^(?:fiware|ngsiv2|ngsild)-/i;

function isNotification(body: Value | undefined): boolean {
  return isValueObject(body) && body.subscriptionId !== undefined && body.data !== undefined;
}

/** How NGSI-LD brokers notify over MQTT. */
function isMqttEnvelope(body: ValueObject): boolean {
  return isValueObject(body.metadata) && isNotification(body.body);
}

function isNgsiEnvelope(body: ValueObject): boolean {
  if (isNotification(body) || isMqttEnvelope(body)) return true;
  if (body.actionType !== undefined && body.entities !== undefined) return true;
  return body.contextResponses !== undefined || body.contextElements !== undefined;
}

/** Whether an object with an id and a type has more of NGSI than those two, which plain devices also send. */
function hasNgsiMarks(entity: ValueObject): boolean {
  const isAttribute = ([, value]: [string, Value]) => isWrapped(value) || isInstanceList(value);
  return entity["@context"] !== undefined || entityMembers(entity).some(isAttribute);
}

function listIn(body: ValueObject, name: string): Value[] {
  const list = body[name];
  if (Array.isArray(list)) return list;
  throw new Refusal(`the NGSI member "${name}" is not an array of entities`);
}

function entitiesOf(body: Document): { entities: Value[] | LongList; isV1?: boolean } {
  if (isList(body)) return { entities: body };
  if (!isValueObject(body)) return { entities: [body] };
  const isEnvelope = body.id === undefined || body.subscriptionId !== undefined;
  const action = body.actionType ?? body.updateAction;
  if (!isEnvelope) return { entities: [body] };
  if (typeof action === "string" && action.toLowerCase() === "delete") return { entities: [] };
  if (body.contextResponses !== undefined) {
    const responses = listIn(body, "contextResponses");
    const elementOf = (response: Value | undefined) =>
      response === undefined ? undefined : (member(response, "contextElement") ?? null);
    return {
      entities: new LongList(undefined, responses.length, Iterator.from(itemsOf(responses)).map(elementOf)),
      isV1: true,
    };
  }
  if (body.contextElements !== undefined) return { entities: listIn(body, "contextElements"), isV1: true };
  if (isNotification(body) || (Array.isArray(body.data) && member(body.data[0], "id") !== undefined)) {
    return { entities: listIn(body, "data") };
  }
  const isBatch = action === undefined ? Array.isArray(body.entities) : body.entities !== undefined;
  return { entities: isBatch ? listIn(body, "entities") : [body] };
}

function valuesRefusal(): Refusal {
  return new Refusal('the attrsFormat "values" has no entity id and no names: use "normalized" or "keyValues"');
}

function isSimplified(headers: Headers, query: URLSearchParams | undefined): boolean {
  const format = (headers?.["ngsiv2-attrsformat"] ?? headers?.["ngsild-attribute-format"] ?? "").toLowerCase();
  if (format === "values") throw valuesRefusal();
  if (format === "keyvalues" || format === "simplifiedkeyvalues" || format === "simplified") return true;
  return query?.get("options")?.split(",").includes("keyValues") ?? false;
}

/** A header with several paths has one for each entity. */
function servicePaths(headers: Headers, entityCount: number): string[] | undefined {
  const paths = headers?.["fiware-servicepath"]?.split(",") ?? [];
  if (paths.length < 2 || entityCount === 0) return undefined;
  if (paths.length === entityCount) return paths.map((path) => withLeadingSlash(path.trim()));
  throw new Refusal(`the Fiware-ServicePath header has ${paths.length} service paths for ${entityCount} entities`);
}

function latestTime(attrs: Attribute[]): Instant | undefined {
  let latest: Instant | undefined;
  for (const { time } of attrs) if (time && (!latest || compareInstants(time, latest) > 0)) latest = time;
  return latest;
}

/** A plain device's reading that happens to have an id and a type keeps its time where plain JSON has it. */
function plainTime(entity: ValueObject, entityId: string, context: DecodeContext): Instant | undefined {
  const { format, fields } = context.input.options;
  if (format === ngsi.name || fields.time !== undefined || hasNgsiMarks(entity)) return undefined;
  for (const name of Object.keys(entity).filter(isTimeName)) {
    if (!context.times.looksLikeTime(String(entity[name]))) continue;
    const time = context.time(entity[name], name, entityId, "guessed");
    if (time !== NOT_A_TIME) return time;
  }
  return undefined;
}

function timeReaderFor(entity: ValueObject, context: DecodeContext): TimeOf {
  const id = nameText(entity.id) ?? "";
  return (value) => (value === undefined ? undefined : context.times.readIfValid(value, id));
}

function readEntity(entity: ValueObject, members: [string, Value][], layout: Layout, context: DecodeContext): Steps {
  if (members.length === 0) return DONE;
  const timeOf = timeReaderFor(entity, context);
  const list = new AttributeList(layout.simplified, timeOf);
  if (members.length > MEMBERS_AT_ONCE) return inSteps();
  for (const [name, value] of members) list.add(name, value);
  addEntity(entity, list.finish(), layout.isBare, timeOf, context);
  return DONE;

  function* inSteps(): Steps {
    for (const [index, [name, value]] of members.entries()) {
      list.add(name, value);
      if (index % MEMBERS_AT_ONCE === 0) yield;
    }
    addEntity(entity, list.finish(), layout.isBare, timeOf, context);
  }
}

function addEntity(entity: ValueObject, attrs: Attribute[], isBare: boolean, timeOf: TimeOf, context: DecodeContext) {
  const ownId = nameText(entity.id);
  const lookUp: Lookup = (path) => attrs.find(({ name }) => name === path)?.value ?? valueAt(entity, path);
  const entityId = ownId ?? context.entityId(lookUp);
  const ownType = nameText(Array.isArray(entity.type) ? entity.type[0] : entity.type);

  const timeField = context.input.fields.time;
  const stated = timeOf(timeField && fieldValue(timeField, lookUp)) ?? timeOf(lookUp("TimeInstant"));
  const own = stated ?? latestTime(attrs) ?? (isBare ? plainTime(entity, entityId, context) : undefined);
  const time = (context.input.options.fields.time === false ? undefined : own) ?? context.queryTime(entityId);
  const withOwnTime = (attribute: Attribute): Attribute => {
    if (attribute.time === undefined || attribute.time !== time) return attribute;
    const { time: _same, ...timeless } = attribute;
    return timeless;
  };
  const staysEmpty = entity.type === "" && context.input.options.keepEmptyType;
  const entityType = staysEmpty ? "" : (ownType ?? context.entityType(lookUp));
  context.add(entityId, entityType, time, time ? attrs.map(withOwnTime) : attrs);
}

function readDocument(document: Document, context: DecodeContext): Steps {
  const { headers } = context.message;
  if (isList(document) || !isValueObject(document) || !isMqttEnvelope(document))
    return readNgsi(document, headers, context);
  return withMembers(
    document.metadata as ValueObject,
    (name) => USED_HEADER.test(name),
    (sent) => {
      const entries = Object.entries(sent).filter(([, value]) => typeof value === "string");
      const own = Object.fromEntries(entries.map(([name, value]) => [name.toLowerCase(), value as string]));
      return readNgsi(document.body ?? null, { ...headers, ...own }, context);
    },
  );
}

function readNgsi(body: Document, headers: Headers, context: DecodeContext, longList?: LongList): Steps {
  context.useHeaders(headers);
  const simplified = isSimplified(headers, context.query);
  const { entities: listed, isV1 } = entitiesOf(body);
  const entities = longList ?? listed;
  const paths = servicePaths(headers, entities.length);
  return eachItem(entities, context, (entity, index) => {
    if (Array.isArray(entity)) throw valuesRefusal();
    if (!isValueObject(entity)) throw new Refusal(`NGSI entity ${index + 1} is not an object`);
    context.servicePath = paths?.[index] ?? context.servicePath;
    const members = isV1 ? v1Members(entity.attributes, "attributes") : entityMembers(entity);
    return readEntity(
      entity,
      members,
      { simplified: simplified && !isV1, isBare: entities === body || entity === body },
      context,
    );
  });
}

export const ngsi: Format = {
  name: "ngsi",
  uses: [...RECORD_OPTIONS, "keepEmptyType"],
  fitsDocument(first, isInArray, { templates, fields, options }) {
    if (!isInArray && isNgsiEnvelope(first)) return true;
    if (typeof first.id !== "string" || typeof first.type !== "string") return false;
    const { records, readings, pairs } = options.fields;
    return !(templates.entityId || fields.entityId || records || readings || pairs) || hasNgsiMarks(first);
  },
  readDocument,
  readEnvelope: ({ head, start, list }, context) =>
    !isMqttEnvelope(head) && entitiesOf(head).entities === start
      ? readNgsi(head, context.message.headers, context, list)
      : undefined,
};
