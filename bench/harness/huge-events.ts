// Single events at the limits of a message. They can't be sliced, so each shape is a case of its own.
import { encode } from "cbor2";

export interface HugeEvent {
  /** `scale` is 1 for the limit. */
  body(scale: number): string | Uint8Array;
  input?: object;
  /** If not 1. With 0, the message is past a limit and must be refused. */
  events?: number;
}

const MOST_VALUES = 1_990_000;
const MOST_BYTES = 32 * 2 ** 20 - 1000;
const json = JSON.stringify;
const level = (index: number) => ((index * 7919) % 1000) / 100;

/** The inside of an array or object: as many items as the limits allow, where each counts as so many values. */
function most(scale: number, item: (index: number) => string, valuesEach = 1): string {
  const items: string[] = [];
  for (let left = MOST_BYTES * scale; items.length < (MOST_VALUES * scale) / valuesEach; ) {
    const text = item(items.length);
    left -= text.length + 1;
    if (left < 0) break;
    items.push(text);
  }
  return items.join(",");
}

const repeated = <T>(count: number, item: (index: number) => T) => Array.from({ length: count }, (_, at) => item(at));
const numbers = (scale: number) => most(scale, (index) => String(level(index)));
const objects = (scale: number) => most(scale, (index) => `{"v":${level(index)}}`);
const empties = (count: number) => `[${repeated(count, () => "{}")}]`;
const members = (scale: number, value = "1") => most(scale, (index) => `"k${index.toString(36)}":${value}`);
const lists = (scale: number, length: number, item: (name: string, list: string) => string) =>
  repeated(9000, (index) => item(`a${index}`, empties(length * scale)));
const entity = (attribute: string) => `{"id":"d","type":"Tank","level":${attribute}}`;
const v1Entity = (attributes: string) => `{"id":"d","type":"Tank","attributes":[${attributes}]}`;
const text = (scale: number, part: string) => part.repeat((MOST_BYTES * scale) / Buffer.byteLength(part));
const TIME = "2026-01-01T00:00:00.000Z";
const FORWARDED = json({
  ...{ eventId: "a-1", gateway: "site", service: "default", servicePath: "/" },
  ...{ entityId: "d", entityType: "Tank", time: TIME, receivedAt: TIME },
}).slice(1, -1);

export const HUGE_EVENTS: Record<string, HugeEvent> = {
  numbers: { body: (scale) => `{"samples":[${numbers(scale)}]}` },
  "small objects": { body: (scale) => `{"samples":[${objects(scale)}]}` },
  members: { body: (scale) => `{"samples":{${members(scale)}}}` },
  "nested arrays": { body: (scale) => `{"samples":[${most(scale, () => "[[[[[[[1]]]]]]]")}]}` },
  // About the most that a MongoDB document has room for.
  "650,000 small objects": { body: (scale) => `{"samples":[${objects(0.33 * scale)}]}` },
  "250,000 nested arrays": { body: (scale) => `{"samples":[${most(0.125 * scale, () => "[[[[[[[1]]]]]]]")}]}` },
  "long fractions": { body: (scale) => `{"samples":[${most(scale, (at) => `${1_781_000_000 + at}.123456789`)}]}` },
  "9,000 lists": { body: (scale) => `{${lists(scale, 220, (name, list) => `"${name}":${list}`)}}` },
  "9,000 short lists": { body: (scale) => `{${lists(scale, 84, (name, list) => `"${name}":${list}`)}}` },
  "too many attributes": { body: (scale) => `{${members(scale)}}`, events: 0 },
  "text, not Latin": { body: (scale) => `{"note":"${text(scale, `${"level ".repeat(20)}€`)}"}` },
  "text of escapes": { body: (scale) => `{"note":"${text(scale, String.raw`a\"\n`)}"}` },
  "control characters": {
    body: (scale) => "a".repeat(5000) + text(scale, "\x01").slice(5000),
    input: { format: "value" },
  },
  "a long name": { body: (scale) => `{"${text(scale, "name ")}":1}` },
  "a long id": { body: (scale) => `{"id":"${text(scale, "d")}","type":"Tank","level":{"value":1}}` },
  "a long time": { body: (scale) => `{"time":"${text(scale, "2026-")}","n":1}`, events: 0 },
  "long blanks": { body: (scale) => `{"n":${text(scale, " ")}1}` },
  "big integers": { body: (scale) => `{"samples":[${most(scale, () => "9".repeat(10_000))}]}` },
  "many big integers": { body: (scale) => `{"samples":[${most(scale, (at) => `${at + 1}${"0".repeat(19)}`)}]}` },
  "not numbers": { body: (scale) => `{"samples":[${most(scale, () => "NaN")}]}` },
  "JSON that is cut off": { body: (scale) => `{"samples":[${objects(scale)}`, events: 0 },
  "JSON with a wrong bracket": { body: (scale) => `{"samples":[${objects(scale)}}}`, events: 0 },
  "JSON Lines": { body: (scale) => `{"n":1}\n{"samples":[${objects(scale)}]}\n`, events: 2 },
  "CSV: a long cell": { body: (scale) => `n,note\n1,a\n2,${text(scale, "level €")}\n`, events: 2 },
  "CSV: a quoted cell": { body: (scale) => `n,note\n1,a\n2,"${text(scale, 'a "" ')}"\n`, events: 2 },
  "CSV: too many cells": { body: (scale) => `n,m\n1,2\n${text(scale, "1,")}\n`, events: 0 },
  "line protocol: escapes": { body: (scale) => `Tank note="${text(scale, String.raw`a\" `)}"` },
  "line protocol: too many fields": { body: (scale) => `Tank ${most(scale, (at) => `k${at}=1`)}`, events: 0 },
  "form: escapes": { body: (scale) => `note=${text(scale, "a+%E2%82%AC")}`, input: { format: "form" } },
  "UltraLight: a long value": { body: (scale) => `n|1|note|${text(scale, "level €")}` },
  "UltraLight: too many values": { body: (scale) => `${text(scale, "n|1|")}m|1`, events: 0 },
  "CBOR: bytes": { body: (scale) => encode({ raw: new Uint8Array(MOST_BYTES * scale) }), input: { format: "json" } },
  "JSON in a string": { body: (scale) => json(`{"samples":${empties(MOST_VALUES * scale)}}`) },
  "JSON in a member": {
    body: (scale) => json({ payload: `{"samples":${empties(MOST_VALUES * scale)}}` }),
    input: { fields: { readings: "payload" } },
  },
  "members beside the id": {
    body: (scale) => `{"device":{"id":"d",${members(scale)}}}`,
    input: { fields: { entityId: "device.id" } },
  },
  "members beside the readings": {
    body: (scale) => `{"readings":{"n":1},${members(scale)}}`,
    input: { fields: { readings: "readings" } },
  },
  "members of a pair": {
    body: (scale) => `[{"name":"n","value":1,${members(scale)}}]`,
    input: { fields: { pairs: { name: "name", value: "value" } } },
  },
  "NGSI: small objects": { body: (scale) => `{"data":[${entity(`{"value":[${objects(scale)}]}`)}]}` },
  "NGSI: instances": { body: (scale) => entity(`[${most(scale, () => '{"value":1}')}]`) },
  "NGSI: wrapped members": { body: (scale) => entity(`{${members(scale, '{"value":1}')}}`) },
  "NGSI: metadata": { body: (scale) => entity(`{"value":1,"metadata":{${members(scale)}}}`) },
  "NGSI: sub-properties": { body: (scale) => entity(`{"value":1,${members(scale)}}`) },
  "NGSI: 9,000 times 10 metadata": {
    body: (scale) => {
      const items = repeated(10, (at) => `"m${at}":{"type":"Number","value":${at}}`);
      const attributes = repeated(9000 * scale, (at) => `"a${at}":{"value":1,"metadata":{${items}}}`);
      return `{"id":"d","type":"Tank",${attributes}}`;
    },
  },
  "NGSI: lists in metadata": {
    body: (scale) => entity(`{"value":1,"metadata":{${most(scale, (at) => `"k${at}":${empties(80)}`, 80)}}}`),
  },
  "NGSI: headers": {
    body: (scale) => `{"metadata":{${members(scale, '"x"')}},"body":{"subscriptionId":"s","data":[${entity("1")}]}}`,
  },
  "NGSI v1: metadata": {
    body: (scale) => {
      const items = most(scale, () => '{"name":"m","value":1}', 2);
      return `{"contextElements":[${v1Entity(`{"name":"n","value":1,"metadatas":[${items}]}`)}]}`;
    },
  },
  "NGSI v1: empty entities": {
    body: (scale) => {
      const others = most(scale, () => '{"contextElement":{}}');
      return `{"contextResponses":[{"contextElement":${v1Entity('{"name":"n","value":1}')}},${others}]}`;
    },
  },
  "cygnet: metadata": {
    body: (scale) => `{${FORWARDED},"attrs":{"n":{"value":1,"metadata":{${members(scale, '{"value":1}')}}}}}`,
  },
  "SenML: labels": { body: (scale) => `[{"bn":"d:","n":"level","v":1,${members(scale)}}]` },
  "ttn: gateways": {
    body: (scale) =>
      `{"end_device_ids":{"device_id":"d"},"uplink_message":{"rx_metadata":[${most(scale, () => '{"rssi":-90}')}]}}`,
  },
  "ttn: members": { body: (scale) => `{"end_device_ids":{"device_id":"d"},${members(scale)}}`, events: 0 },
  "form: small objects": { body: (scale) => `samples=${empties(MOST_VALUES * scale)}`, input: { format: "form" } },
  "UltraLight: 9,000 lists": {
    body: (scale) => lists(scale, 220, (name, list) => `${name}|${list}`).join("|"),
    input: { format: "ultralight" },
  },
  "CBOR: small arrays": {
    body: (scale) => encode({ samples: repeated(MOST_VALUES * scale, (index) => [index % 10]) }),
    input: { format: "json" },
  },
};
