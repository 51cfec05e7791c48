import type { Message } from "../event/message.ts";
import { DATE_ORDERS, DECIMAL_MARKS, type InputOptions } from "./input-options.ts";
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

/** What the dead letter of a file, or of a line from one, says about that file. */
export const FILE_HEADERS = {
  format: "file-format",
  dateOrder: "file-date-order",
  decimalMark: "file-decimal-mark",
  /** Where the file is, when the letter holds none of it. */
  keptIn: "file-kept-in",
};

function fileHeader<T extends string>(message: Message, name: string, values: readonly T[]): T | undefined {
  const stated = (message.kind === "file" ? message.headers?.[name] : undefined) as T | undefined;
  return stated !== undefined && values.includes(stated) ? stated : undefined;
}

export function conventionsOf(options: InputOptions, message: Message): Conventions {
  return {
    dateOrder: new Convention(options.dateOrder ?? fileHeader(message, FILE_HEADERS.dateOrder, DATE_ORDERS)),
    decimalMark: new Convention(options.decimalMark ?? fileHeader(message, FILE_HEADERS.decimalMark, DECIMAL_MARKS)),
  };
}

export function missedConventions({ dateOrder, decimalMark }: Conventions): Convention<unknown>[] {
  return [dateOrder, decimalMark].filter((one) => one.isMissed);
}
