// The IoT Agent's UltraLight 2.0: `time|name|value|name|value#…`.

import { Refusal } from "../event/message.ts";
import { quoted } from "./limits.ts";
import { EventList } from "./list.ts";
import { fieldValue, type Lookup, type Scope } from "./scope.ts";
import { bareValue } from "./values.ts";

function readGroup(group: string, scope: Scope, list: EventList): void {
  const tokens = group.split("|").map((token) => token.trim());
  const leading = tokens.length % 2 === 1 ? tokens.shift() : undefined;
  if (leading && !scope.times.looksLikeTime(leading)) {
    throw new Refusal(`the UltraLight group ${quoted(group)} has an incomplete pair: it takes name|value pairs`);
  }
  const pairs = tokens.flatMap((name, index) => (index % 2 === 0 ? { name, text: tokens[index + 1] ?? "" } : []));
  if (pairs.some(({ name }) => name === "")) {
    throw new Refusal(`the UltraLight group ${quoted(group)} has a pair without a name`);
  }
  const { fields, usedPaths } = scope.input;
  const readings = pairs.filter(({ name }) => !usedPaths.includes(name));
  if (readings.length === 0) return;

  const lookUp: Lookup = (path) => pairs.find(({ name }) => name === path)?.text;
  const entityId = scope.entityId(lookUp);
  const entityType = scope.entityType(lookUp);
  const stated = (fields.time && fieldValue(fields.time, lookUp)) || leading || undefined;
  const time = scope.time(stated, fields.time?.text ?? group, entityId);
  for (const { name, text } of readings) list.add(entityId, entityType, time, { name, value: bareValue(text) });
}

export function readUltralight(text: string, scope: Scope): void {
  const list = new EventList(scope);
  for (const group of text.trim().split("#")) readGroup(group, scope, list);
}
