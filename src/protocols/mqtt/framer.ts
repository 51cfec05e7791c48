// Cuts a byte stream into MQTT packets. The libraries' own parser buffers a packet of any size before it tells.
import { ProtocolError } from "./reasons.ts";

export const CONNECT = 1;
export const PUBLISH = 3;
export const PUBACK = 4;
export const PUBREC = 5;
export const PUBREL = 6;
export const PUBCOMP = 7;
export const SUBSCRIBE = 8;
export const UNSUBSCRIBE = 10;
export const PINGREQ = 12;
export const PINGRESP = 13;
export const DISCONNECT = 14;

/** A fixed header, the longest topic and a packet id. */
const LONGEST_PUBLISH_HEAD = 5 + 2 + 65_535 + 2;

const NOTHING: Buffer = Buffer.alloc(0);

/** A sender that dribbles would otherwise cost an object for each byte. */
const MOST_CHUNKS = 1024;

export interface Frame {
  type: number;
  flags: number;
  /** The packet is `bytes[start..end]`, and what follows its fixed header begins at `bodyStart`. */
  bytes: Buffer;
  start: number;
  bodyStart: number;
  end: number;
  /** The whole size of a packet over the limit. Only its head is here, or nothing if heads aren't kept. */
  oversize: number | undefined;
}

export class Framer {
  #bytes = NOTHING;
  #offset = 0;
  /** Joined to `bytes` only once they complete a packet, so that a large one isn't copied at each chunk. */
  #later: Buffer[] = [];
  #laterBytes = 0;
  #wantedBytes = 2;
  #skipBytes = 0;

  constructor(
    public maxPacketBytes: number,
    private readonly keepsHeads: boolean,
  ) {}

  get isEmpty(): boolean {
    return this.#offset === this.#bytes.length && this.#laterBytes === 0;
  }

  /** Of the packet that is still arriving. */
  get heldBytes(): number {
    return this.#bytes.length + this.#laterBytes;
  }

  get wantedBytes(): number {
    return this.#wantedBytes;
  }

  clear(): void {
    [this.#bytes, this.#offset, this.#later, this.#laterBytes] = [NOTHING, 0, [], 0];
  }

  push(chunk: Buffer): void {
    const skipped = Math.min(this.#skipBytes, chunk.length);
    this.#skipBytes -= skipped;
    if (skipped === chunk.length) return;
    this.#later.push(skipped > 0 ? chunk.subarray(skipped) : chunk);
    this.#laterBytes += chunk.length - skipped;
    if (this.#later.length > MOST_CHUNKS) this.#later = [Buffer.concat(this.#later)];
  }

  /** The next packet, once it is complete. */
  next(): Frame | undefined {
    for (;;) {
      const frame = this.#cut();
      if (frame) return frame;
      const rest = this.#bytes.length - this.#offset;
      if (this.#offset > 0) {
        // A copy, since a view would keep the whole chunk alive for as long as the sender is silent.
        this.#bytes = rest === 0 ? NOTHING : Buffer.from(this.#bytes.subarray(this.#offset));
        this.#offset = 0;
      }
      const only = this.#later[0];
      if (!only || rest + this.#laterBytes < this.#wantedBytes) return undefined;
      const isOneChunk = rest === 0 && this.#later.length === 1;
      this.#bytes = isOneChunk ? only : Buffer.concat([this.#bytes, ...this.#later]);
      this.#later = [];
      this.#laterBytes = 0;
    }
  }

  #cut(): Frame | undefined {
    const bytes = this.#bytes;
    const start = this.#offset;
    const header = bytes[start];
    const length = readVariableInteger(bytes, start + 1, bytes.length);
    if (header === undefined || length === undefined) {
      this.#wantedBytes = bytes.length - start + 1;
      return undefined;
    }
    const bodyStart = length.end;
    const size = bodyStart - start + length.value;
    const oversize = size > this.maxPacketBytes ? size : undefined;
    const headBytes = this.keepsHeads ? LONGEST_PUBLISH_HEAD : bodyStart - start;
    this.#wantedBytes = oversize ? Math.min(size, headBytes) : size;
    const end = start + this.#wantedBytes;
    if (end > bytes.length) return undefined;
    this.#offset = Math.min(start + size, bytes.length);
    if (oversize) this.#skip(start + size - this.#offset);
    return { type: header >> 4, flags: header & 15, bytes, start, bodyStart, end, oversize };
  }

  #skip(count: number): void {
    const later = this.#later.splice(0);
    this.#laterBytes = 0;
    this.#skipBytes = count;
    for (const chunk of later) this.push(chunk);
  }
}

/** Undefined if it doesn't end before `limit`. */
export function readVariableInteger(bytes: Buffer, start: number, limit: number) {
  let value = 0;
  for (let index = start; index < limit; index++) {
    const byte = bytes[index] ?? 0;
    value += (byte & 127) << (7 * (index - start));
    if (byte < 128) return { value, end: index + 1 };
    if (index - start === 3) throw new ProtocolError("a packet's length is malformed");
  }
  return undefined;
}
