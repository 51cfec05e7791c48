import { errorText } from "../errors.ts";
import type { KeyPath, Mistake } from "./document.ts";
import { suggestion } from "./nearest.ts";

/** Gathers the mistakes of one file, so that they are all reported at once. */
export class Mistakes {
  readonly all: Mistake[] = [];

  add(path: KeyPath, text: string): void {
    this.all.push({ path, text });
  }

  /** Compiles `source` if it is set, and notes a throw as a mistake. */
  attempt<T>(path: KeyPath, source: string | undefined, compile: (source: string) => T): T | undefined {
    try {
      return source === undefined ? undefined : compile(source);
    } catch (error) {
      this.add(path, errorText(error));
      return undefined;
    }
  }

  requireKnown(path: KeyPath, names: readonly string[] | undefined, known: readonly string[], kind: string): void {
    names?.forEach((name, index) => {
      if (known.includes(name)) return;
      this.add([...path, index], `there is no ${kind} "${name}": ${suggestion(name, known, `${kind}s`)}`);
    });
  }
}
