import { STATUS_CODES } from "node:http";
import type { ClientCertificate } from "../../protocols/listening/access.ts";
import type { RequestHead } from "./llhttp.ts";

export interface HttpReply {
  status: number;
  /** JSON. */
  body?: string;
  headers?: Readonly<Record<string, string>> | undefined;
}

/** A request that is answered with this status, and of which nothing is stored. */
export class HttpRefusal extends Error {
  constructor(
    readonly status: number,
    reason: string,
    readonly headers?: Readonly<Record<string, string>>,
  ) {
    super(reason);
  }
}

export function replyText({ status, body = "", headers }: HttpReply, isLast: boolean, isHeadOnly: boolean): string {
  let head = `HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\ndate: ${httpDate()}\r\n`;
  if (body) head += "content-type: application/json\r\n";
  if (status !== 204) head += `content-length: ${Buffer.byteLength(body)}\r\n`;
  for (const name in headers) head += `${name}: ${headers[name]}\r\n`;
  return `${head}connection: ${isLast ? "close" : "keep-alive"}\r\n\r\n${isHeadOnly ? "" : body}`;
}

let dated = { second: 0, text: "" };

function httpDate(): string {
  const second = Math.floor(Date.now() / 1000);
  if (second !== dated.second) dated = { second, text: new Date(1000 * second).toUTCString() };
  return dated.text;
}

const NO_BYTES = new Uint8Array(0);

/** One request, from its head on. Its body gathers in one buffer, however many pieces it comes in. */
export class HttpRequest {
  /** What has come of the body, kept or not. */
  receivedBytes = 0;
  isComplete = false;
  /** Set once it is clear that the body is not wanted, or will never be whole. The rest is thrown away. */
  refusal: HttpRefusal | undefined;
  #buffer: Uint8Array = NO_BYTES;
  #waiter: PromiseWithResolvers<Uint8Array> | undefined;

  constructor(
    readonly head: RequestHead,
    readonly certificate: ClientCertificate | undefined,
    private readonly maxBodyBytes: number,
    /** Tells a client that waits for it to send the body. */
    private readonly invite: () => void,
  ) {
    if (head.statedBytes > maxBodyBytes) this.#refuseSize(`${head.statedBytes} bytes`);
  }

  get heldBytes(): number {
    return this.#buffer.length;
  }

  /** Throws, or rejects with, an HttpRefusal. */
  body(): Uint8Array | Promise<Uint8Array> {
    if (this.refusal) throw this.refusal;
    if (this.isComplete) return this.#whole;
    if (this.receivedBytes === 0 && /100-continue/i.test(this.head.headers.expect ?? "")) this.invite();
    this.#waiter = Promise.withResolvers();
    return this.#waiter.promise;
  }

  add(bytes: Uint8Array): void {
    const before = this.receivedBytes;
    const size = before + bytes.length;
    this.receivedBytes = size;
    if (size > this.maxBodyBytes) this.#refuseSize(`at least ${size} bytes`);
    if (this.refusal) return;
    if (before === 0) {
      this.#buffer = bytes;
      return;
    }
    if (size > this.#buffer.length) {
      const larger = Buffer.allocUnsafeSlow(Math.min(2 * size, this.head.statedBytes || this.maxBodyBytes));
      larger.set(this.#buffer);
      this.#buffer = larger;
    }
    this.#buffer.set(bytes, before);
  }

  /** Hands the body to whoever waits for it, if it is whole. */
  deliver(): void {
    if (this.isComplete && !this.refusal) this.#waiter?.resolve(this.#whole);
  }

  refuse(refusal: HttpRefusal): void {
    this.refusal ??= refusal;
    this.#buffer = NO_BYTES;
    this.#waiter?.reject(this.refusal);
  }

  get #whole(): Uint8Array {
    return this.#buffer.length === this.receivedBytes ? this.#buffer : this.#buffer.subarray(0, this.receivedBytes);
  }

  #refuseSize(size: string): void {
    if (this.refusal) return;
    this.refuse(new HttpRefusal(413, `the body is too large: it has ${size}, "maxBodyBytes" is ${this.maxBodyBytes}`));
  }
}
