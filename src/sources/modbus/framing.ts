// The bytes of a read and of its reply, in Modbus TCP and in RTU, and which request a reply answers.
import type { Clock } from "../../base/clock.ts";
import { FUNCTION_CODES, holdsBits, type Table } from "./points.ts";

export interface ReadRequest {
  readonly unit: number;
  readonly table: Table;
  readonly address: number;
  readonly count: number;
}

export interface Framing {
  /** From now on this is the request whose reply is awaited. */
  encode(request: ReadRequest): Buffer;
  /** Gives the awaited reply, from its function code on, once it has come. Throws if the bytes can't be Modbus. */
  take(bytes: Buffer): Buffer | undefined;
  /** A request to send first, if a reply to this one could not be told from a late reply to an earlier one. */
  probeBefore(request: ReadRequest): ReadRequest | undefined;
  /** The connection has ended, so the rest of a frame won't come. */
  reset(): void;
}

export const EXCEPTION_FLAG = 0x80;
const NOTHING: Buffer = Buffer.alloc(0);

const dataBytes = ({ table, count }: ReadRequest) => (holdsBits(table) ? Math.ceil(count / 8) : 2 * count);

export function isReplyTo(request: ReadRequest, reply: Buffer): boolean {
  const code = FUNCTION_CODES[request.table];
  if (reply[0] === (code | EXCEPTION_FLAG)) return reply.length === 2;
  return reply[0] === code && reply[1] === dataBytes(request) && reply.length === 2 + dataBytes(request);
}

function writeRequest(frame: Buffer, at: number, { unit, table, address, count }: ReadRequest): void {
  frame[at] = unit;
  frame[at + 1] = FUNCTION_CODES[table];
  frame.writeUInt16BE(address, at + 2);
  frame.writeUInt16BE(count, at + 4);
}

/** The transaction id, the protocol id, and the length of the rest. */
const TCP_HEAD_BYTES = 6;

/** Each request has a number, which its reply repeats. */
export class TcpFraming implements Framing {
  private transaction = 0;
  private unread = NOTHING;

  encode(request: ReadRequest): Buffer {
    this.transaction = (this.transaction + 1) & 0xffff;
    const frame = Buffer.alloc(TCP_HEAD_BYTES + 6);
    frame.writeUInt16BE(this.transaction, 0);
    frame.writeUInt16BE(6, 4);
    writeRequest(frame, TCP_HEAD_BYTES, request);
    return frame;
  }

  take(bytes: Buffer): Buffer | undefined {
    this.unread = this.unread.length === 0 ? bytes : Buffer.concat([this.unread, bytes]);
    let reply: Buffer | undefined;
    while (this.unread.length >= TCP_HEAD_BYTES) {
      const { unread } = this;
      const length = unread.readUInt16BE(4);
      if (unread.readUInt16BE(2) !== 0 || length < 3 || length > 254) {
        throw new Error('the answer is not Modbus TCP: check the port, and use "rtu+tcp://" for a serial converter');
      }
      const end = TCP_HEAD_BYTES + length;
      if (unread.length < end) break;
      if (unread.readUInt16BE(0) === this.transaction) reply ??= unread.subarray(TCP_HEAD_BYTES + 1, end);
      this.unread = unread.subarray(end);
    }
    return reply;
  }

  probeBefore(): undefined {
    return undefined;
  }

  reset(): void {
    this.unread = NOTHING;
  }
}

export function crc16(bytes: Uint8Array): number {
  let crc = 0xffff;
  for (const byte of bytes) {
    crc ^= byte;
    for (let bit = 0; bit < 8; bit++) crc = crc & 1 ? (crc >> 1) ^ 0xa001 : crc >> 1;
  }
  return crc;
}

const LONGEST_RTU_FRAME = 256;

interface Sent extends ReadRequest {
  readonly atMs: number;
}

/**
 * An RTU reply names its unit, function and length, but not its request or address. So each unit's unanswered
 * requests are remembered. A unit answers in order: a reply goes to the oldest request that it fits, and shows that
 * those before that one will never be answered.
 */
export class RtuFraming implements Framing {
  private readonly unanswered = new Map<number, Sent[]>();
  private awaited: Sent | undefined;
  private sent = NOTHING;
  private unread = NOTHING;

  /** A request is given up for good after `patienceMs`, since a device may ignore the probes too. */
  constructor(
    private readonly clock: Clock,
    private readonly patienceMs: number,
  ) {}

  private stillUnanswered(unit: number): Sent[] {
    const oldestMs = this.clock.monotonicMs() - this.patienceMs;
    return this.unanswered.get(unit)?.filter(({ atMs }) => atMs > oldestMs) ?? [];
  }

  encode(request: ReadRequest): Buffer {
    this.awaited = { ...request, atMs: this.clock.monotonicMs() };
    this.unanswered.set(request.unit, [...this.stillUnanswered(request.unit), this.awaited]);
    this.sent = Buffer.alloc(8);
    writeRequest(this.sent, 0, request);
    this.sent.writeUInt16LE(crc16(this.sent.subarray(0, 6)), 6);
    return this.sent;
  }

  /** Frames are found by their checksum and not by the pauses between them, which USB and TCP do not keep. */
  take(bytes: Buffer): Buffer | undefined {
    const unread = Buffer.concat([this.unread, bytes]);
    let awaitedReply: Buffer | undefined;
    let done = 0;
    for (let start = 0; start + 5 <= unread.length; start = Math.max(start + 1, done)) {
      const requests = this.unanswered.get(unread.readUInt8(start));
      const end = start + 5 + (unread.readUInt8(start + 1) & EXCEPTION_FLAG ? 0 : unread.readUInt8(start + 2));
      if (!requests || end > unread.length) continue;
      const frame = unread.subarray(start, end);
      const reply = frame.subarray(1, -2);
      const index = requests.findIndex((request) => isReplyTo(request, reply));
      // Some RS-485 adapters hear their own request.
      if (index < 0 || crc16(frame) !== 0 || frame.equals(this.sent)) continue;
      if (requests.splice(0, index + 1).at(-1) === this.awaited) awaitedReply = reply;
      done = end;
    }
    this.unread = unread.subarray(Math.max(done, unread.length - LONGEST_RTU_FRAME));
    return awaitedReply;
  }

  /** The probe reads from the same address, but a different amount, so that its reply has another length. */
  probeBefore(request: ReadRequest): ReadRequest | undefined {
    const isAlike = (other: ReadRequest) => other.table === request.table && dataBytes(other) === dataBytes(request);
    if (!this.stillUnanswered(request.unit).some(isAlike)) return undefined;
    const [shortest, next] = holdsBits(request.table) ? [8, 9] : [1, 2];
    return { ...request, count: request.count > shortest ? 1 : next };
  }

  /** What is unanswered stays, since a converter passes a late reply on to the next connection. */
  reset(): void {
    this.unread = NOTHING;
  }
}
