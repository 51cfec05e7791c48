// What name-mappings and grouping-rules files share: loosely typed members, and Java patterns.
import { basename } from "node:path";
import { type Document, describeMistake, isRecord, type KeyPath } from "../../base/document/document.ts";
import { Mistakes } from "../../base/document/mistakes.ts";
import { nearest } from "../../base/document/nearest.ts";
import { JavaPattern } from "./java/pattern.ts";

/** One object of the file. */
export interface Entry {
  path: KeyPath;
  members: Record<string, unknown>;
}

export class CygnusFileReader {
  readonly mistakes = new Mistakes();
  private readonly doubts = new Mistakes();

  constructor(readonly document: Document) {}

  get root(): Entry {
    const { value } = this.document;
    if (!isRecord(value)) this.mistakes.add([], "expected an object in { }");
    return { path: [], members: isRecord(value) ? value : {} };
  }

  get warnings(): string[] {
    return this.doubts.all.slice(0, 100).map((doubt) => describeMistake(this.document, doubt));
  }

  warn({ path }: Entry, key: string, text: string): void {
    this.doubts.add([...path, key], text);
  }

  /** What `explain` calls the rule. Worked out when asked, since finding a line reads the file. */
  label({ path }: Entry): () => string {
    let label: string | undefined;
    return () => {
      label ??= `${basename(this.document.file)}:${this.document.lineOf(path)}`;
      return label;
    };
  }

  /** A missing or null list is empty. Cygnus ignores keys other than the `known`, so they earn only a warning. */
  list({ path, members }: Entry, key: string, known: readonly string[]): Entry[] {
    const items = members[key] ?? [];
    if (!Array.isArray(items)) this.mistakes.add([...path, key], "expected a list in [ ]");
    return (Array.isArray(items) ? items : []).flatMap((item, index) => {
      if (!isRecord(item)) {
        this.mistakes.add([...path, key, index], "expected an object in { }");
        return [];
      }
      const entry = { path: [...path, key, index], members: item };
      for (const name of Object.keys(item).filter((given) => !known.includes(given))) {
        const best = nearest(name, known);
        if (best?.isClose) this.warn(entry, name, `this key is ignored, as in Cygnus: did you mean "${best.word}"?`);
      }
      return [entry];
    });
  }

  /** Numbers and booleans count as their text. */
  text({ path, members }: Entry, key: string): string | undefined {
    const value = members[key] ?? undefined;
    if (typeof value !== "object") return value?.toString();
    this.mistakes.add([...path, key], "expected text in double quotes");
    return undefined;
  }

  pattern(entry: Entry, key: string, fallback?: string): JavaPattern | undefined {
    const source = this.text(entry, key) ?? fallback;
    const path = [...entry.path, key];
    if (source === undefined) this.mistakes.add(path, 'this key is missing: add it, with ".*" to match anything');
    return this.mistakes.attempt(path, source, (text) => new JavaPattern(text, this.label({ ...entry, path })));
  }
}
