// Uplinks from The Things Stack and ChirpStack v4. Both write protobuf as JSON, and so leave out zeros.

import type { Attribute, Value, ValueObject } from "../event/event.ts";
import { isValueObject } from "../event/json.ts";
import { decodeUplink } from "./codec/frames.ts";
import { type DecodeContext, fieldValue, type Lookup, nameText } from "./context.ts";
import type { Format } from "./format.ts";
import { attributesOf, objectsIn } from "./json.ts";
import { member, valueAt, withoutPath } from "./paths.ts";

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

function radioAttributes(gateways: Value | undefined): Attribute[] {
  if (!Array.isArray(gateways) || gateways.length === 0) return [];
  const rssiOf = (gateway: Value) => {
    const rssi = member(gateway, "rssi");
    return typeof rssi === "number" ? rssi : 0;
  };
  const best = gateways.reduce((strongest, next) => (rssiOf(next) > rssiOf(strongest) ? next : strongest));
  return [
    { name: "rssi", value: rssiOf(best) },
    { name: "snr", value: member(best, "snr") ?? 0 },
  ];
}

/** The input's codec takes the place of the server's. */
function decodedPayload(message: ValueObject, layout: Layout, { input, arrival }: DecodeContext): Value | undefined {
  if (!input.codec) return valueAt(input.usedPaths.reduce(withoutPath, message), layout.decoded);
  const recvTimeMs = Date.parse(String(valueAt(message, layout.time))) || arrival.receivedAtMs;
  return decodeUplink(input.codec, valueAt(message, layout.raw), valueAt(message, layout.port), recvTimeMs);
}

function uplinkAttributes(message: ValueObject, layout: Layout, context: DecodeContext): Attribute[] {
  const decoded = decodedPayload(message, layout, context);
  const attrs = isValueObject(decoded) ? attributesOf(decoded, context.input.options.flatten) : [];
  const raw = valueAt(message, layout.raw);
  if (attrs.length === 0 && raw) attrs.push({ name: "payload", value: raw });
  const link = [
    { name: "fPort", value: valueAt(message, layout.port) ?? 0 },
    { name: "fCnt", value: valueAt(message, layout.count) ?? 0 },
    ...radioAttributes(valueAt(message, layout.gateways)),
  ];
  return [...attrs, ...link.filter(({ name }) => !attrs.some((attribute) => attribute.name === name))];
}

function addEvent(message: ValueObject, layout: Layout, attrs: Attribute[], context: DecodeContext): void {
  const lookUp: Lookup = (path) => valueAt(message, path);
  const entityId = context.entityId(lookUp, nameText(lookUp(layout.id)));
  const field = context.input.fields.time;
  const stated = (field && fieldValue(field, lookUp)) ?? lookUp(layout.time);
  context.add(entityId, context.entityType(lookUp), context.time(stated, field?.text ?? layout.time, entityId), attrs);
}

function readTtn(document: Value, context: DecodeContext): void {
  for (const message of objectsIn(document)) {
    if (isValueObject(message.uplink_message)) addEvent(message, TTN, uplinkAttributes(message, TTN, context), context);
  }
}

function readChirpstack(document: Value, context: DecodeContext): void {
  for (const message of objectsIn(document)) {
    if (message.devAddr !== undefined && message.txInfo !== undefined) {
      addEvent(message, CHIRPSTACK, uplinkAttributes(message, CHIRPSTACK, context), context);
    } else if (message.batteryLevel !== undefined) {
      const attrs: Attribute[] = [{ name: "margin", value: message.margin ?? 0 }];
      const hasLevel = !message.externalPowerSource && !message.batteryLevelUnavailable;
      if (hasLevel) attrs.push({ name: "batteryLevel", value: message.batteryLevel });
      addEvent(message, CHIRPSTACK, attrs, context);
    }
  }
}

export const ttn: Format = {
  name: "ttn",
  fitsDocument: (first) => first.end_device_ids !== undefined,
  readDocument: readTtn,
};

export const chirpstack: Format = {
  name: "chirpstack",
  fitsDocument: (first) => member(first.deviceInfo, "devEui") !== undefined,
  readDocument: readChirpstack,
};
