// Devices and brokers often put JSON inside a string. A path leads into that as into an object.
import { atOnce } from "../base/turns.ts";
import type { Value } from "../event/event.ts";
import { Refusal } from "../event/message.ts";
import { parseLoosely, readLooseJsonIfValid } from "./json-text.ts";
import { isLongJson, PieceParser, parseWhole } from "./long-json.ts";
import type { Steps } from "./steps.ts";

/** One for each long message that is being read. */
const open = new Set<LongStrings>();

/** A path is followed without a pause, so a message's long strings are parsed beforehand, in steps. */
export class LongStrings implements Disposable {
  readonly parsed = new Map<string, Value | Refusal>();

  readonly prepare = (text: string): Steps => this.parse(text);
  private readonly parser: PieceParser = new PieceParser(parseLoosely, this.prepare);

  private *parse(text: string): Steps {
    if (!isLongJson(text)) return;
    open.add(this);
    try {
      this.parsed.set(text, (yield* parseWhole(text, this.parser)) ?? text);
    } catch (error) {
      // It refuses the message only if a path leads there.
      if (!(error instanceof Refusal)) throw error;
      this.parsed.set(text, error);
    }
  }

  [Symbol.dispose](): void {
    open.delete(this);
  }
}

function innerJson(text: string): Value | undefined {
  if (!isLongJson(text)) return readLooseJsonIfValid(text);
  for (const { parsed } of open) {
    const value = parsed.get(text);
    if (value instanceof Refusal) throw value;
    if (value !== undefined) return value;
  }
  return atOnce(parseWhole(text, new PieceParser(parseLoosely)));
}

export function unwrapped<T extends Value | undefined>(value: T): T | Value {
  return typeof value === "string" && /^\s*[[{]/.test(value) ? (innerJson(value) ?? value) : value;
}
