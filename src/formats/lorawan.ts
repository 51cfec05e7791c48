// Uplinks from The Things Stack and ChirpStack v4. Both write protobuf as JSON, and so leave out zeros.
import type { Attribute, Value, ValueObject } from "../event/event.ts";
import { isValueObject } from "../event/json.ts";
import { attributesOf, objectsIn } from "./json.ts";
import { member, valueAt, withoutPath } from "./paths.ts";
import { fieldValue, type Lookup, nameText, type Scope } from "./scope.ts";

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

function uplinkAttributes(message: ValueObject, layout: Layout, scope: Scope): Attribute[] {
  const decoded = valueAt(scope.input.usedPaths.reduce(withoutPath, message), layout.decoded);
  const attrs = isValueObject(decoded) ? attributesOf(decoded, scope.input.options.flatten) : [];
  const raw = valueAt(message, layout.raw);
  if (attrs.length === 0 && raw) attrs.push({ name: "payload", value: raw });
  const link = [
    { name: "fPort", value: valueAt(message, layout.port) ?? 0 },
    { name: "fCnt", value: valueAt(message, layout.count) ?? 0 },
    ...radioAttributes(valueAt(message, layout.gateways)),
  ];
  return [...attrs, ...link.filter(({ name }) => !attrs.some((attribute) => attribute.name === name))];
}

function addEvent(message: ValueObject, layout: Layout, attrs: Attribute[], scope: Scope): void {
  const lookUp: Lookup = (path) => valueAt(message, path);
  const entityId = scope.entityId(lookUp, nameText(lookUp(layout.id)));
  const field = scope.input.fields.time;
  const stated = (field && fieldValue(field, lookUp)) ?? lookUp(layout.time);
  scope.add(entityId, scope.entityType(lookUp), scope.time(stated, field?.text ?? layout.time, entityId), attrs);
}

export function isTtn(message: ValueObject): boolean {
  return message.end_device_ids !== undefined;
}

export function isChirpstack(message: ValueObject): boolean {
  return member(message.deviceInfo, "devEui") !== undefined;
}

export function readTtn(document: Value, scope: Scope): void {
  for (const message of objectsIn(document)) {
    if (isValueObject(message.uplink_message)) addEvent(message, TTN, uplinkAttributes(message, TTN, scope), scope);
  }
}

export function readChirpstack(document: Value, scope: Scope): void {
  for (const message of objectsIn(document)) {
    if (message.devAddr !== undefined && message.txInfo !== undefined) {
      addEvent(message, CHIRPSTACK, uplinkAttributes(message, CHIRPSTACK, scope), scope);
    } else if (message.batteryLevel !== undefined) {
      const attrs: Attribute[] = [{ name: "margin", value: message.margin ?? 0 }];
      const hasLevel = !message.externalPowerSource && !message.batteryLevelUnavailable;
      if (hasLevel) attrs.push({ name: "batteryLevel", value: message.batteryLevel });
      addEvent(message, CHIRPSTACK, attrs, scope);
    }
  }
}
