// What one part of a message settles for all of it: the order of its dates, and its decimal mark.
import type { Message } from "../event/message.ts";
import { DATE_ORDERS, DECIMAL_MARKS, type InputOptions } from "./input-options.ts";
import { DecimalMark } from "./numbers.ts";
import { DateEvidence } from "./time/date-order.ts";

/** What the dead letter of a file, or of a line from one, says about that file. */
export const FILE_HEADERS = {
  format: "file-format",
  dateOrder: "file-date-order",
  decimalMark: "file-decimal-mark",
  /** Its other rows had times, so this one must not take the time of arrival. */
  hasTimes: "file-has-times",
  /** Where the file is, when the letter holds none of it. */
  keptIn: "file-kept-in",
};

export function fileHeader(message: Message, name: keyof typeof FILE_HEADERS): string | undefined {
  return message.kind === "file" ? message.headers?.[FILE_HEADERS[name]] : undefined;
}

/** Those of one message. Most messages need neither, so each is made when it is first asked for. */
export class Conventions {
  private dates: DateEvidence | undefined;
  private mark: DecimalMark | undefined;

  constructor(
    private readonly options: InputOptions,
    private readonly message: Message,
    private readonly arrivalMs: number,
  ) {}

  get dateOrder(): DateEvidence {
    const isOfFile = (order: string) => order === fileHeader(this.message, "dateOrder");
    this.dates ??= new DateEvidence(this.options.dateOrder ?? DATE_ORDERS.find(isOfFile), this.arrivalMs);
    return this.dates;
  }

  get decimalMark(): DecimalMark {
    const isOfFile = (mark: string) => mark === fileHeader(this.message, "decimalMark");
    this.mark ??= new DecimalMark(this.options.decimalMark ?? DECIMAL_MARKS.find(isOfFile));
    return this.mark;
  }

  /** Whether something has been read on an answer that the rest of the message may still change. */
  get isProvisional(): boolean {
    return !!(this.dates?.isProvisional || this.mark?.isProvisional);
  }

  get isInDoubt(): boolean {
    return !!(this.dates?.isInDoubt || this.mark?.isInDoubt);
  }

  /** Call once the whole message has been seen. Tells whether it has to be read again. */
  settle(): boolean {
    const datesChanged = this.dates?.settle();
    return !!(this.mark?.settle() || datesChanged);
  }
}
