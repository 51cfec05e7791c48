// The IoT Agent's UltraLight 2.0: `time|name|value|name|value#…`.

import { Refusal } from "../event/message.ts";
import { type DecodeContext, fieldValue, type Lookup } from "./context.ts";
import type { Format } from "./format.ts";
import { quoted } from "./limits.ts";
import { EventList } from "./list.ts";
import { bareValue } from "./values.ts";

function readGroup(group: string, context: DecodeContext, list: EventList): void {
  const tokens = group.split("|").map((token) => token.trim());
  const leading = tokens.length % 2 === 1 ? tokens.shift() : undefined;
  if (leading && !context.times.looksLikeTime(leading)) {
    throw new Refusal(`the UltraLight group ${quoted(group)} has an incomplete pair: it takes name|value pairs`);
  }
  const pairs = tokens.flatMap((name, index) => (index % 2 === 0 ? { name, text: tokens[index + 1] ?? "" } : []));
  if (pairs.some(({ name }) => name === "")) {
    throw new Refusal(`the UltraLight group ${quoted(group)} has a pair without a name`);
  }
  const { fields, usedPaths } = context.input;
  const readings = pairs.filter(({ name }) => !usedPaths.includes(name));
  if (readings.length === 0) return;

  const lookUp: Lookup = (path) => pairs.find(({ name }) => name === path)?.text;
  const entityId = context.entityId(lookUp);
  const entityType = context.entityType(lookUp);
  const stated = (fields.time && fieldValue(fields.time, lookUp)) || leading || undefined;
  const time = context.time(stated, fields.time?.text ?? group, entityId);
  for (const { name, text } of readings) list.add(entityId, entityType, time, { name, value: bareValue(text) });
}

export const ultralight: Format = {
  name: "ultralight",
  fitsText: (lines) => lines.length === 1 && lines.some((line) => line.includes("|")),
  readText(text, context) {
    const list = new EventList(context);
    // An IoT Agent's devices may send their readings in the query parameter `d`.
    const groups = text.trim() || (context.query?.get("d") ?? "").trim();
    for (const group of groups.split("#")) readGroup(group, context, list);
  },
};
