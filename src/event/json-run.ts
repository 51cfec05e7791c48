// Some consecutive members of an array or object as JSON text, without the brackets. It is written as JSON.stringify writes.

import type { Value } from "./event.ts";
import { BACKSLASH, CLOSE_ARRAY, CLOSE_OBJECT, COMMA, OPEN_ARRAY, OPEN_OBJECT, QUOTE } from "./json-codes.ts";

const NAME = /^"[^"\\]*(?:\\.[^"\\]*)*"/;

/** The places of the commas between the members, with one more before the text and one after it. */
function separatorsOf(text: string): number[] {
  const separators = [-1];
  let [depth, isInString] = [0, false];
  for (let at = 0; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (code === QUOTE) isInString = !isInString;
    else if (isInString) at += code === BACKSLASH ? 1 : 0;
    else if (code === OPEN_ARRAY || code === OPEN_OBJECT) depth++;
    else if (code === CLOSE_ARRAY || code === CLOSE_OBJECT) depth--;
    else if (code === COMMA && depth === 0) separators.push(at);
  }
  if (text.length > 0) separators.push(text.length);
  return separators;
}

export function nameHash(name: string): number {
  let hash = 0;
  for (let at = 0; at < name.length; at++) hash = Math.imul(hash ^ name.charCodeAt(at), 0x01000193);
  return hash;
}

/** What its maker knows of a run. It spares scans of the text, which over millions of members would hold up others. */
interface Known {
  count?: number | undefined;
  nameHashes?: Int32Array | undefined;
  /** Its one member, which is long. An element of an array has no name. */
  only?: { name: string | undefined; value: Value } | undefined;
}

export class Run {
  private scanned: number[] | undefined;

  constructor(
    readonly text: string,
    readonly known: Known = {},
  ) {}

  private get separators(): number[] {
    this.scanned ??= separatorsOf(this.text);
    return this.scanned;
  }

  get count(): number {
    return this.known.count ?? this.separators.length - 1;
  }

  /** The text of the members from `start` up to `end`. */
  slice(start: number, end = start + 1): string {
    return start < end ? this.text.slice((this.separators[start] as number) + 1, this.separators[end]) : "";
  }

  nameAt(index: number): string {
    return this.known.only?.name ?? JSON.parse(NAME.exec(this.slice(index))?.[0] ?? "");
  }

  valueTextAt(index: number, isArray: boolean): string {
    const member = this.slice(index);
    return isArray ? member : member.slice((NAME.exec(member)?.[0].length ?? 0) + 1);
  }

  /** Of the last member of that name. */
  indexOf(name: string): number | undefined {
    const { only, nameHashes } = this.known;
    if (only) return only.name === name ? 0 : undefined;
    if (nameHashes?.includes(nameHash(name)) === false) return undefined;
    // A search of the text is far cheaper than a list of the names, and more so without the opening quote.
    const sought = `${JSON.stringify(name).slice(1)}:`;
    let [found, index] = [undefined as number | undefined, 0];
    for (let at = this.text.indexOf(sought); at >= 0; at = this.text.indexOf(sought, at + 1)) {
      while ((this.separators[index] as number) < at - 2) index++;
      if (this.separators[index] === at - 2) found = index;
    }
    return found;
  }
}
