// llhttp, the request parser inside Node's HTTP server, which Bun and Deno both have. Used directly it costs a third of
// that server's time, and shows what is wrong with a request.
// @ts-expect-error: the module has no declarations.
import { HTTPParser, methods } from "node:_http_common";

export interface RequestHead {
  method: string;
  target: string;
  /** Lower-case names. The values of a repeated one are joined by commas. Requests may share the object. */
  headers: Readonly<Record<string, string>>;
  /** Content-Length, which `headers` leaves out. NaN if the body is chunked or its length is not stated. */
  statedBytes: number;
  keepsAlive: boolean;
}

export interface RequestHandlers {
  onHead(head: RequestHead): void;
  onBody(bytes: Uint8Array): void;
  onEnd(): void;
}

export interface ParseError {
  code: string;
  reason: string;
  /** The bytes from about where it stopped. */
  rest: string;
}

const MOST_HEAD_BYTES = 16 * 1024;

export class RequestParser {
  readonly #parser = new HTTPParser();
  #fields: string[] = [];
  #target = "";
  #state: "idle" | "head" | "mending" | "body" = "idle";
  /** All that has come of a head, in case it has to be mended. */
  #head: Buffer | undefined;

  constructor(handlers: RequestHandlers) {
    const parser = this.#parser;
    this.reset();
    parser[HTTPParser.kOnMessageBegin] = () => {
      this.#state = "head";
    };
    // Many headers come in several calls before the last, and so do a chunked body's trailers.
    parser[HTTPParser.kOnHeaders] = (fields: string[], target: string) => {
      this.#fields.push(...fields);
      this.#target += target;
    };
    parser[HTTPParser.kOnHeadersComplete] = (...head: HeadArguments) => {
      this.#state = "body";
      this.#head = undefined;
      // By position, since unpacking the list stood out in the profile.
      const fields = head[2] ?? this.#fields;
      const { headers, lengthAt } = headersOf(fields);
      const statedBytes = lengthAt < 0 ? Number.NaN : Number(fields[lengthAt]);
      const target = head[4] ?? this.#target;
      handlers.onHead({ method: methods[head[3]], target, headers, statedBytes, keepsAlive: head[8] });
      return 0;
    };
    parser[HTTPParser.kOnBody] = (bytes: Uint8Array) => void handlers.onBody(bytes);
    parser[HTTPParser.kOnMessageComplete] = () => {
      this.#state = "idle";
      if (this.#fields.length > 0) [this.#fields, this.#target] = [[], ""];
      handlers.onEnd();
    };
  }

  /** Whether a request has begun to arrive and is not whole. */
  get isInRequest(): boolean {
    return this.#state !== "idle";
  }

  /** Of a head that is not whole. The parser has a copy. */
  get heldBytes(): number {
    return this.isInRequest ? 2 * (this.#head?.length ?? 0) : 0;
  }

  /** After an error it takes nothing more until it is reset. */
  read(bytes: Buffer): ParseError | undefined {
    if (this.#state === "idle") this.#head = bytes;
    else if (this.#head) this.#head = Buffer.concat([this.#head, bytes]);
    const error = this.#state === "mending" ? undefined : this.#execute(bytes);
    if (!error && this.#state !== "mending") return undefined;
    const text = this.#head?.toString("latin1");
    if (text === undefined || !/^\s*(POST|GET) /.test(text)) return error;
    const end = /\n\r?\n/.exec(text);
    if (!end && text.length <= MOST_HEAD_BYTES) {
      this.#state = "mending";
      return undefined;
    }
    const bodyAt = end ? end.index + end[0].length : text.length;
    this.reset();
    return this.#execute(Buffer.from(mended(text.slice(0, bodyAt)) + text.slice(bodyAt), "latin1"));
  }

  reset(): void {
    this.#parser.initialize(HTTPParser.REQUEST, {}, MOST_HEAD_BYTES, HTTPParser.kLenientNone);
    [this.#state, this.#head, this.#fields, this.#target] = ["idle", undefined, [], ""];
  }

  close(): void {
    this.#parser.close();
  }

  #execute(bytes: Buffer): ParseError | undefined {
    const result: number | { code: string; reason: string; bytesParsed: number } = this.#parser.execute(bytes);
    if (typeof result !== "number") {
      const { code, reason, bytesParsed } = result;
      const at = code === "HPE_CLOSED_CONNECTION" ? bytesParsed - 1 : bytesParsed;
      return { code, reason, rest: bytes.toString("latin1", at, at + 100) };
    }
    // It stops after a request that offers an upgrade, as Java's client does. The offer is passed over.
    return result > 0 && result < bytes.length ? this.#execute(bytes.subarray(result)) : undefined;
  }
}

/** Firmware that writes its requests by hand ends lines with LF alone, escapes no path, and repeats a header. */
function mended(head: string): string {
  const [first = "", ...lines] = head.trim().split(/\r?\n/);
  const percent = (byte: string) => `%${byte.charCodeAt(0).toString(16).toUpperCase()}`;
  const line = first.replace(/(?<=^\w+ ).*(?= HTTP\/\d\.\d$)/, (target) => target.replace(/[ \x7f-\xff]/g, percent));
  return `${[line, ...new Set(lines.map((each) => each.replace(/^content-length: */i, "Content-Length: ")))].join("\r\n")}\r\n\r\n`;
}

type HeadArguments = [
  major: number,
  minor: number,
  fields: string[] | undefined,
  method: number,
  target: string | undefined,
  status: unknown,
  statusText: unknown,
  isUpgrade: boolean,
  keepsAlive: boolean,
];

/** A fleet's requests mostly differ only in their length, and making the object anew costs more than comparing. */
let latest = { fields: [] as readonly string[], headers: {} as Record<string, string>, lengthAt: -1 };

function isLikeLatest(fields: readonly string[]): boolean {
  if (fields.length !== latest.fields.length) return false;
  for (let index = 0; index < fields.length; index++) {
    if (index !== latest.lengthAt && fields[index] !== latest.fields[index]) return false;
  }
  return true;
}

/** `fields` are names and values in turn. */
function headersOf(fields: readonly string[]) {
  if (fields.length > 0 && isLikeLatest(fields)) return latest;
  const headers: Record<string, string> = Object.create(null);
  let lengthAt = -1;
  for (let index = 0; index < fields.length; index += 2) {
    const name = (fields[index] as string).toLowerCase();
    const value = fields[index + 1] as string;
    if (name === "content-length") lengthAt = index + 1;
    else headers[name] = headers[name] === undefined ? value : `${headers[name]}, ${value}`;
  }
  latest = { fields: [...fields], headers, lengthAt };
  return latest;
}
