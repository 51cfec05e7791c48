import type { DateOrder } from "./time/written.ts";

/**
 * Something that one part of a message settles for all of it, such as the date order. A reader that asks before that
 * part has come leaves its mark here, and the message is then read again with the answer.
 */
export class Convention<T> {
  /** Whether something was read without the answer. */
  isMissed = false;
  private isSettled: boolean;

  constructor(public value: T | undefined) {
    this.isSettled = value !== undefined;
  }

  learn(value: T): void {
    if (!this.isSettled) this.value ??= value;
  }

  ask(): T | undefined {
    if (this.value === undefined && !this.isSettled) this.isMissed = true;
    return this.value;
  }

  /** Call once the answer is known, or the whole message has been seen. */
  settle(): void {
    this.isSettled = true;
    this.isMissed = false;
  }
}

export interface Conventions {
  dateOrder: Convention<DateOrder>;
  decimalMark: Convention<"." | ",">;
}
