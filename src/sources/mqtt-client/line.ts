// One connection to the outside broker, between its socket and MQTT.js.
//
// MQTT.js acknowledges on its own schedule, buffers packets of any size, and takes a paused socket for a dead peer. So
// messages, their acknowledgements and the keepalive are handled apart, and it sees a stream of all the other packets.
import { Duplex } from "node:stream";
import { type Frame, PUBACK, PUBLISH, PUBREL } from "../../protocols/mqtt/framer.ts";
import { Link } from "../../protocols/mqtt/link.ts";
import { readUint16 } from "../../protocols/mqtt/publish.ts";
import { ProtocolError } from "../../protocols/mqtt/reasons.ts";

const MOST_UNHANDLED_BYTES = 1024 * 1024;

export interface LineReader {
  /** Takes a PUBLISH or a PUBREL, as `LinkHandler.take` does. */
  take(frame: Frame, isPeerGone: boolean): Promise<unknown> | undefined;
  /** Tells whether the PUBACK was for a message that MQTT.js knows nothing of. */
  acknowledged(packetId: number, reason: number): boolean;
}

export class Line extends Duplex {
  readonly link: Link;
  #reader: LineReader | undefined;

  constructor(socket: Duplex, maxPacketBytes: number) {
    super({ allowHalfOpen: false });
    const take = this.#take.bind(this);
    // An end in place of `destroy`, so that MQTT.js first reads why the broker closed the connection.
    this.link = new Link(socket, { role: "client", maxPacketBytes }, { take, onEnd: () => this.push(null) });
  }

  /** Call it once the broker has accepted the connection. */
  open(reader: LineReader, keepaliveMs: number): void {
    this.#reader = reader;
    this.link.open(keepaliveMs);
  }

  #take(frame: Frame, isPeerGone: boolean): Promise<unknown> | undefined {
    const { type, bytes, start, bodyStart, end } = frame;
    const reader = this.#reader;
    if (reader && (type === PUBLISH || type === PUBREL)) return reader.take(frame, isPeerGone);
    if (type === PUBLISH) throw new ProtocolError("a message came before the connection was set up");
    const reason = bodyStart + 2 < end ? bytes.readUInt8(bodyStart + 2) : 0;
    if (type === PUBACK && reader?.acknowledged(readUint16(frame, bodyStart), reason)) return undefined;
    if (this.readableLength > MOST_UNHANDLED_BYTES) throw new ProtocolError("too many requests wait for an answer");
    this.push(bytes.subarray(start, end));
    return undefined;
  }

  override _read(): void {}

  // MQTT.js corks the stream while it writes a packet's parts, so what arrives here is whole packets.
  override _writev(parts: { chunk: Buffer }[], done: () => void): void {
    this.link.send(Buffer.concat(parts.map(({ chunk }) => chunk)));
    done();
  }

  override _write(chunk: Buffer, _encoding: string, done: () => void): void {
    this._writev([{ chunk }], done);
  }

  override _final(done: () => void): void {
    done();
    this.destroy();
  }

  override _destroy(error: Error | null, done: () => void): void {
    this.link.problem ??= error?.message;
    this.link.end();
    done();
  }
}
