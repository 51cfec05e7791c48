// Uplinks from The Things Stack and ChirpStack. Both write protobuf as JSON, and so leave out zeros.

import type { Attribute, Value, ValueObject } from "../event/event.ts";
import { isValueObject } from "../event/json.ts";
import { Refusal } from "../event/message.ts";
import { decodeUplink } from "./codec/frames.ts";
import { type DecodeContext, fieldValue, type Lookup, nameText } from "./context.ts";
import type { Format } from "./format.ts";
import { unwrapped } from "./inner-json.ts";
import { RECORD_OPTIONS } from "./input-options.ts";
import { objectIn } from "./json.ts";
import { attributesOf } from "./json-record.ts";
import { member, valueAt, withoutPath } from "./paths.ts";
import { DONE, eachItem, itemsOf, type Steps, withMembers } from "./steps.ts";

/** Where a server puts each part of an uplink. */
const TTN = {
  id: "end_device_ids.device_id",
  time: "uplink_message.received_at",
  decoded: "uplink_message.decoded_payload",
  raw: "uplink_message.frm_payload",
  port: "uplink_message.f_port",
  count: "uplink_message.f_cnt",
  gateways: "uplink_message.rx_metadata",
};
type Layout = typeof TTN;

const CHIRPSTACK: Layout = {
  id: "deviceInfo.devEui",
  time: "time",
  decoded: "object",
  raw: "data",
  port: "fPort",
  count: "fCnt",
  gateways: "rxInfo",
};

/** Version 3 writes the decoded payload as a string, or with its older marshaler as an object. */
function chirpstack3(message: ValueObject): Layout {
  const decoded = message.objectJSON === undefined ? "object" : "objectJSON";
  return { ...CHIRPSTACK, id: "devEUI", decoded, time: message.publishedAt ? "publishedAt" : "rxInfo.0.time" };
}

/** The members that mark a message which is known, and holds no readings: a join, an acknowledgement, a log entry. */
const TTN_OTHERS = /^(?:join_accept|downlink_\w+|location_solved|service_data|uplink_normalized)$/;
const CHIRPSTACK_OTHERS =
  /^(?:devAddr|acknowledged|queueItemId|downlinkId|gatewayID|level|code|error|location|integrationName|margin|externalPowerSource|batteryLevelUnavailable)$/;

function refuseUnless(known: RegExp, message: ValueObject, server: string): Steps {
  let found = 0;
  return withMembers(
    message,
    (name) => known.test(name) && found++ === 0,
    (members) => {
      if (Object.keys(members).some((name) => known.test(name))) return DONE;
      throw new Refusal(`this is not a message of ${server}: check "format"`);
    },
  );
}

/** ChirpStack 3 may write a DevEUI in base64. It becomes the hex digits that everything else shows. */
function deviceId(id: Value | undefined): string | undefined {
  const isBase64 = typeof id === "string" && /^[\w+/]{11}=$/.test(id);
  return isBase64 ? Buffer.from(id, "base64").toString("hex") : nameText(id);
}

function* radioAttributes(gateways: Value | undefined): Generator<undefined, Attribute[]> {
  if (!Array.isArray(gateways) || gateways.length === 0) return [];
  const rssiOf = (gateway: Value) => {
    const rssi = member(gateway, "rssi");
    return typeof rssi === "number" ? rssi : 0;
  };
  let best = gateways[0] as Value;
  for (const next of itemsOf(gateways)) {
    if (next === undefined) yield;
    else if (rssiOf(next) > rssiOf(best)) best = next;
  }
  return [
    { name: "rssi", value: rssiOf(best) },
    { name: "snr", value: member(best, "snr") ?? member(best, "loRaSNR") ?? 0 },
  ];
}

/** The input's codec takes the place of the server's. */
function decodedPayload(message: ValueObject, layout: Layout, { input, arrival }: DecodeContext): Value | undefined {
  if (!input.codec) return unwrapped(valueAt(input.usedPaths.reduce(withoutPath, message), layout.decoded));
  const recvTimeMs = Date.parse(String(valueAt(message, layout.time))) || arrival.receivedAtMs;
  return decodeUplink(input.codec, valueAt(message, layout.raw), valueAt(message, layout.port), recvTimeMs);
}

function* addUplink(message: ValueObject, layout: Layout, context: DecodeContext): Steps {
  const decoded = decodedPayload(message, layout, context);
  const attrs = isValueObject(decoded) ? attributesOf(decoded, context.input.options.flatten) : [];
  const raw = valueAt(message, layout.raw);
  if (attrs.length === 0 && raw) attrs.push({ name: "payload", value: raw });
  const link = [
    { name: "fPort", value: valueAt(message, layout.port) ?? 0 },
    { name: "fCnt", value: valueAt(message, layout.count) ?? 0 },
    ...(yield* radioAttributes(valueAt(message, layout.gateways))),
  ];
  const missing = link.filter(({ name }) => !attrs.some((attribute) => attribute.name === name));
  addEvent(message, layout, [...attrs, ...missing], context);
}

function addEvent(message: ValueObject, layout: Layout, attrs: Attribute[], context: DecodeContext): void {
  const lookUp: Lookup = (path) => valueAt(message, path);
  const entityId = context.entityId(lookUp, deviceId(lookUp(layout.id)));
  const field = context.input.fields.time;
  const stated = (field && fieldValue(field, lookUp)) ?? lookUp(layout.time);
  context.add(entityId, context.entityType(lookUp), context.time(stated, field?.text ?? layout.time, entityId), attrs);
}

function readTtn(message: ValueObject, context: DecodeContext): Steps {
  if (isValueObject(message.uplink_message)) return addUplink(message, TTN, context);
  return refuseUnless(TTN_OTHERS, message, "The Things Stack");
}

function readChirpstack(message: ValueObject, context: DecodeContext): Steps {
  const layout = message.devEUI === undefined ? CHIRPSTACK : chirpstack3(message);
  const has = (name: string) => message[name] !== undefined;
  const isUplink = has("fPort") || has("data") || (layout === CHIRPSTACK && has("devAddr") && has("txInfo"));
  if (isUplink && (has("txInfo") || valueAt(message, layout.id) !== undefined)) {
    return addUplink(message, layout, context);
  }
  if (message.batteryLevel !== undefined) {
    const attrs: Attribute[] = [{ name: "margin", value: message.margin ?? 0 }];
    const hasLevel = !message.externalPowerSource && !message.batteryLevelUnavailable;
    if (hasLevel) attrs.push({ name: "batteryLevel", value: message.batteryLevel });
    addEvent(message, layout, attrs, context);
    return DONE;
  }
  return refuseUnless(valueAt(message, layout.id) === undefined ? /^$/ : CHIRPSTACK_OTHERS, message, "ChirpStack");
}

function uplinkFormat(name: string, fitsDocument: Format["fitsDocument"], read: typeof readTtn): Format {
  return {
    name,
    uses: [...RECORD_OPTIONS, "flatten"],
    fitsDocument,
    carriesFrames: true,
    readDocument: (document, context) => eachItem(document, context, (item) => read(objectIn(item), context)),
  };
}

export const ttn = uplinkFormat("ttn", (first) => first.end_device_ids !== undefined, readTtn);

export const chirpstack = uplinkFormat(
  "chirpstack",
  // Where the input names the entity, version 3's messages have always been read as plain JSON.
  (first, _isInArray, { templates, fields }) =>
    member(first.deviceInfo, "devEui") !== undefined ||
    (first.devEUI !== undefined && first.applicationID !== undefined && !templates.entityId && !fields.entityId),
  readChirpstack,
);
