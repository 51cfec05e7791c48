import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { readFileSync } from "node:fs";
import * as v from "valibot";
import { parseJson, publicAttribute, stringifyJson } from "../../src/event/json.ts";
import { Refusal } from "../../src/event/message.ts";
import { createDecoder } from "../../src/formats/decoder.ts";
import { FileReader } from "../../src/formats/file/reader.ts";
import { fileInputOptions } from "../../src/formats/options.ts";

export const arrival = { receivedAtMs: Date.parse("2030-01-01T00:00:00Z") };

/** Messages with their right results. The expectations are model-labelled. */
export const cases = readFileSync(new URL("fixtures/cases.jsonl", import.meta.url), "utf8")
  .trim()
  .split("\n")
  .map(parseJson);

export function messageOf(sample) {
  const kind = ["path", "file", "topic"].find((key) => key in sample) ?? "topic";
  const headers = Object.entries(sample.headers ?? {}).map(([name, value]) => [name.toLowerCase(), value]);
  const body = sample.bodyBase64 ? Buffer.from(sample.bodyBase64, "base64") : Buffer.from(sample.body);
  const { clientId, user } = sample;
  return { kind, address: sample[kind] ?? "dev", headers: Object.fromEntries(headers), body, clientId, user };
}

export const inputsOf = (...inputs) => inputs.map((input) => v.parse(fileInputOptions, input));

/** A reading in the form of the cases. */
export function shown({ service, servicePath, entityId, entityType, time, attrs }) {
  const named = Object.fromEntries(attrs.map((attribute) => [attribute.name, publicAttribute(attribute)]));
  return parseJson(stringifyJson({ service, servicePath, entityId, entityType, time, attrs: named }));
}

/** Decodes one message, by default on the topic "dev" and with that as its entity id. */
export async function decode(body, input = {}, where = {}) {
  const message = messageOf({ body, ...where });
  const decoder = await createDecoder(inputsOf({ match: "{entityId}", ...input }), message.kind, new Map());
  return decoder.decode(message, arrival).readings.map(shown);
}

export const valuesOf = ({ attrs }) => Object.fromEntries(Object.entries(attrs).map(([name, a]) => [name, a.value]));

export async function values(body, input?, where?) {
  return (await decode(body, input, where)).map(valuesOf);
}

/** Passes only for a refusal that a reader meant, not for a fault that was turned into one. */
export function refusal(pattern: RegExp) {
  return (error) => {
    assert.ok(error instanceof Refusal && error.cause === undefined, error.cause ?? error);
    assert.match(error.message, pattern);
    return true;
  };
}

const toMilliseconds = (time) => `${time.slice(0, 23)}Z`;

/** Compares events, as `shown` or as sinks write them, with a case's. The cases cut times to milliseconds. */
export function assertEvents(events, sample) {
  const comparable = events.map(({ service, servicePath, entityId, entityType, time, receivedAt, attrs }) => {
    for (const attribute of Object.values(attrs)) if (attribute.time) attribute.time = toMilliseconds(attribute.time);
    const event = { service, servicePath, entityId, entityType, attrs };
    return time === receivedAt ? event : { ...event, time: toMilliseconds(time) };
  });
  assert.deepEqual(comparable, sample.events, sample.id);
}

export function refusalOf(sample) {
  return new RegExp(sample.refusal.map((text) => text.replace(/\W/g, "\\$&")).join("|"), "i");
}

/** Reads a file as the spool does, in chunks of that size. A bad line shows as its reason. */
export async function streamed(content, input, chunkBytes: number) {
  const bytes = Buffer.from(content);
  async function* chunks() {
    for (let at = 0; at < bytes.length; at += chunkBytes) yield bytes.subarray(at, at + chunkBytes);
  }
  const file = { name: "dev", size: bytes.length, head: bytes.subarray(0, chunkBytes), chunks };
  const reader = await FileReader.create(inputsOf({ match: "{entityId}", ...input }));
  const entries = (await Array.fromAsync(reader.read(file, arrival))).flatMap((batch) => batch.entries);
  return entries.map((entry) => (entry.reading ? shown(entry.reading) : entry.refusal.message));
}
