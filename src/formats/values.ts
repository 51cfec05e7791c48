// Values and names, as all formats make them.

import { Buffer } from "node:buffer";
import type { Attribute, Metadata, Value } from "../event/event.ts";
import { readJsonIfValid } from "./json-text.ts";
import { textValue } from "./numbers.ts";

/** Drops the digits that widening a 32-bit float adds, so that 21.7 stays 21.7. */
export function shortFloat(float: number): number | null {
  if (!Number.isFinite(float)) return null;
  for (let digits = 1; digits < 9; digits++) {
    const candidate = Number(float.toPrecision(digits));
    if (Math.fround(candidate) === float) return candidate;
  }
  return Number(float.toPrecision(9));
}

export function base64(bytes: Uint8Array): string {
  return Buffer.from(bytes).toString("base64");
}

/** Like `textValue`, but also reads JSON. */
export function bareValue(untrimmed: string): Value {
  const text = untrimmed.trim();
  const parsed = text === "null" || /^["[{]/.test(text) ? readJsonIfValid(text) : undefined;
  return parsed === undefined ? textValue(text) : parsed;
}

export function unitMetadata(unit: string): Metadata[] {
  return [{ name: "unitCode", value: unit }];
}

/** Up to here, comparing each name with each costs less than a set does. */
const MOST_COMPARED = 12;

function hasRepeat(items: readonly Pick<Attribute, "name">[]): boolean {
  for (let later = 1; later < items.length; later++) {
    for (let earlier = 0; earlier < later; earlier++) if (items[earlier]?.name === items[later]?.name) return true;
  }
  return false;
}

/** Gives `_2`, `_3` and so on to the later ones of a repeated name, so that none is lost. */
export function withUniqueNames<T extends Pick<Attribute, "name">>(items: T[]): T[] {
  if (items.length <= MOST_COMPARED && !hasRepeat(items)) return items;
  const taken = new Set(items.map((item) => item.name));
  if (taken.size === items.length) return items;
  const lastNumbers = new Map<string, number>();
  return items.map((item) => {
    let number = (lastNumbers.get(item.name) ?? 0) + 1;
    while (number > 1 && taken.has(`${item.name}_${number}`)) number++;
    lastNumbers.set(item.name, number);
    if (number === 1) return item;
    taken.add(`${item.name}_${number}`);
    return { ...item, name: `${item.name}_${number}` };
  });
}
