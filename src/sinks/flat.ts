// For stores whose records are flat: what their fields can't hold goes to `extra`, as it does in tables.
import type { Attribute, Event } from "../event/event.ts";
import { publicAttribute, stringifyJson } from "../event/json.ts";

export const fitsInt64 = (value: bigint) => BigInt.asIntN(64, value) === value;

/**
 * Offers each attribute to `put`, which tells whether a field now holds its value.
 * Gives `extra`, which starts with `notes`, if it is needed.
 */
export function placeAttributes(
  event: Event,
  put: (attribute: Attribute) => boolean,
  notes = new Map<string, object>(),
) {
  for (const attribute of event.attrs) {
    const isHeld = put(attribute);
    if (isHeld && attribute.type === undefined && !attribute.time && !attribute.metadata?.length) continue;
    const name = notes.has(attribute.name) ? `cygnet_attr_${attribute.name}` : attribute.name;
    notes.set(name, { ...publicAttribute(attribute), ...(isHeld && { value: undefined }) });
  }
  return notes.size > 0 ? stringifyJson(Object.fromEntries(notes)) : undefined;
}

/**
 * Gives a function that writes each of the ASCII `characters` (the inside of a character class) as `%XX`, and a lone
 * surrogate as `%uXXXX`. A `%` that could be taken for such an escape becomes `%25`, so no two names merge.
 */
export function percentEscaper(characters: string): (name: string) => string {
  const special = new RegExp(`[${characters}\\x00-\\x1f\\p{Cs}]|%(?=[\\dA-F]{2}|uD[\\dA-F]{3})`, "gu");
  function escaped(character: string): string {
    const hex = character.charCodeAt(0).toString(16).toUpperCase().padStart(2, "0");
    return hex.length > 2 ? `%u${hex}` : `%${hex}`;
  }
  return (name) => name.replace(special, escaped);
}
