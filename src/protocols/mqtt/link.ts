// One MQTT connection, between its socket and the library that runs the session.
//
// Aedes and MQTT.js both acknowledge on their own schedule, buffer packets of any size, and take a paused socket for a
// dead peer. So incoming messages, their acknowledgements and the keepalive are handled here and by the receiver, and
// the library sees a stream of all the other packets.
import { Duplex } from "node:stream";
import { errorText } from "../../base/errors.ts";
import { CONNECT, DISCONNECT, type Frame, Framer, ProtocolError, PUBLISH, PUBREL } from "./framer.ts";
import { readProtocolLevel } from "./publish.ts";

export interface LinkSettings {
  /** Our end of the connection. */
  role: "broker" | "client";
  maxPacketBytes: number;
  /** A peer that leaves more than this unread is given up. */
  maxUnsentBytes: number;
  /** The link is about to end itself because of this packet. */
  onOversized?(size: number): void;
  /** `problem` is undefined after an orderly end. */
  onEnd?(problem: string | undefined): void;
}

export interface LinkReceiver {
  /** Takes a PUBLISH or a PUBREL, or gives false to have it offered again later. */
  take(frame: Frame, isPeerGone: boolean): boolean;
  room(): Promise<void>;
  /** Resolves once all that was taken is acknowledged, or never will be. */
  settled(): Promise<void>;
}

const PINGREQ = Buffer.from([0xc0, 0]);
const PINGRESP = Buffer.from([0xd0, 0]);
const WRONG_VERSION = Buffer.from([0x20, 2, 0, 1]);
const TICKS_A_KEEPALIVE = 4;
const IDLE_TICKS_ALLOWED = 1.5 * TICKS_A_KEEPALIVE;
const TICK_WITHOUT_KEEPALIVE_MS = 15_000;
/** Caps what a peer can make us buffer before it has been let in. */
const LONGEST_GREETING_BYTES = 256 * 1024;
const MOST_UNHANDLED_BYTES = 1024 * 1024;
const CLOSING_GRACE_MS = 2000;

export class Link extends Duplex {
  /** The peer said goodbye, so its will is void. */
  sawDisconnect = false;
  /** May amend the first packet that the library writes. */
  amendGreeting: ((bytes: Buffer) => void) | undefined;

  readonly #socket: Duplex;
  readonly #settings: LinkSettings;
  readonly #framer: Framer;
  #receiver: LinkReceiver | undefined;
  #isGreeted = false;
  /** The packet that reading is paused at. */
  #held: Frame | undefined;
  #isPaused = false;
  #awaitsRoom = false;
  #isFinishing = false;
  #isPeerGone = false;
  #problem: string | undefined;
  #acknowledgements: number[] = [];
  #ticker: ReturnType<typeof setInterval> | undefined;
  #idleTicks = 0;
  #ticks = 0;

  constructor(socket: Duplex, settings: LinkSettings) {
    super({ allowHalfOpen: false });
    this.#socket = socket;
    this.#settings = settings;
    this.#framer = new Framer(Math.min(settings.maxPacketBytes, LONGEST_GREETING_BYTES), settings.role === "client");
    socket.on("data", (chunk: Buffer) => {
      if (this.destroyed || this.#isFinishing) return;
      this.#idleTicks = 0;
      this.#framer.push(chunk);
      this.#read();
    });
    socket.on("error", (error) => {
      this.#problem ??= errorText(error);
    });
    socket.on("close", () => {
      this.#isPeerGone = true;
      this.#read();
    });
  }

  get isOpen(): boolean {
    return this.#receiver !== undefined;
  }

  /** Why it ended, unless that was orderly. */
  get problem(): string | undefined {
    return this.#problem;
  }

  get unsentBytes(): number {
    return Math.max(this.writableLength, this.#socket.writableLength);
  }

  /** Call it once the connection is accepted. Nothing after the peer's first packet is read until then. */
  open(receiver: LinkReceiver, keepaliveMs: number): void {
    if (this.destroyed) return;
    this.#receiver = receiver;
    this.#framer.maxPacketBytes = this.#settings.maxPacketBytes;
    const tickMs = keepaliveMs / TICKS_A_KEEPALIVE || TICK_WITHOUT_KEEPALIVE_MS;
    this.#ticker = setInterval(() => this.#tick(keepaliveMs), tickMs);
    this.#read();
  }

  /** A commit's acknowledgements leave in one write. */
  acknowledge(type: number, packetId: number): void {
    if (this.#acknowledgements.push((type << 28) | (2 << 16) | packetId) === 1) queueMicrotask(this.#flush);
  }

  /** Stops reading, and sends the acknowledgements that are still due. */
  async finish(): Promise<void> {
    this.#isFinishing = true;
    await this.#receiver?.settled();
    this.#flush();
  }

  /** A client's orderly end. MQTT.js would first wait for answers that are no longer read. */
  sayGoodbye(): void {
    this.#send(Buffer.from([DISCONNECT << 4, 0]));
  }

  fail(problem: string): void {
    this.#problem ??= problem;
    this.destroy();
  }

  readonly #flush = (): void => {
    const words = this.#acknowledgements;
    if (words.length === 0) return;
    this.#acknowledgements = [];
    const bytes = Buffer.allocUnsafe(4 * words.length);
    let offset = 0;
    for (const word of words) offset = bytes.writeInt32BE(word, offset);
    this.#send(bytes);
  };

  #send(bytes: Buffer): void {
    if (this.#socket.writable) this.#socket.write(bytes);
  }

  #read(): void {
    if (this.destroyed || this.#isFinishing) return;
    try {
      let frame = this.#held ?? this.#next();
      while (frame && this.#dispatch(frame) && !this.destroyed) frame = this.#next();
      this.#held = frame;
    } catch (error) {
      if (!(error instanceof ProtocolError)) throw error;
      this.fail(error.message);
    }
    if (this.destroyed) return;
    const mustWait = this.#held !== undefined || (this.#awaitsOpening && !this.#framer.isEmpty);
    if (!mustWait && this.#isPeerGone) this.push(null);
    if (this.#isPaused === mustWait) return;
    this.#isPaused = !this.#isPaused;
    if (this.#isPaused) this.#socket.pause();
    else this.#socket.resume();
  }

  get #awaitsOpening(): boolean {
    return this.#isGreeted && !this.#receiver;
  }

  /** A packet that was cut before `open` would be measured against the limit for a greeting. */
  #next(): Frame | undefined {
    return this.#awaitsOpening ? undefined : this.#framer.next();
  }

  #dispatch(frame: Frame): boolean {
    const receiver = this.#receiver;
    const { type, oversize } = frame;
    // An outside broker would send a refused message again for ever, so that one goes on to the receiver.
    if (oversize && !(receiver && type === PUBLISH && this.#settings.role === "client")) {
      if (receiver) this.#settings.onOversized?.(oversize);
      throw new ProtocolError(`a packet of ${oversize} bytes is over the limit of ${this.#framer.maxPacketBytes}`);
    }
    if (receiver && (type === PUBLISH || type === PUBREL)) {
      if (receiver.take(frame, this.#isPeerGone)) return true;
      this.#awaitRoom(receiver);
      return false;
    }
    if (type === PUBLISH) throw new ProtocolError("a message came before the connection was set up");
    if (this.readableLength > MOST_UNHANDLED_BYTES) throw new ProtocolError("too many requests wait for an answer");
    if (type === CONNECT && !receiver && ![3, 4, 5].includes(readProtocolLevel(frame))) {
      // The library would hang up without the answer that the standard demands.
      this.#send(WRONG_VERSION);
      throw new ProtocolError("it speaks an unknown version of MQTT; set the client to 3.1.1");
    }
    this.#isGreeted = true;
    this.sawDisconnect ||= type === DISCONNECT;
    this.push(frame.bytes.subarray(frame.start, frame.end));
    return true;
  }

  #awaitRoom(receiver: LinkReceiver): void {
    if (this.#awaitsRoom) return;
    this.#awaitsRoom = true;
    const retry = () => {
      this.#awaitsRoom = false;
      this.#read();
    };
    receiver.room().then(retry, () => this.destroy());
  }

  #tick(keepaliveMs: number): void {
    const { role, maxUnsentBytes } = this.#settings;
    if (role === "client" && ++this.#ticks % (TICKS_A_KEEPALIVE / 2) === 0) this.#send(PINGREQ);
    if (this.unsentBytes > maxUnsentBytes) {
      this.fail("it does not read what is sent to it");
    } else if (this.#held) {
      // The silence is our own doing. The client's pings lie unread behind its messages, so answer them unseen.
      this.#idleTicks = 0;
      if (role === "broker") this.#send(PINGRESP);
      this.#read();
    } else if (keepaliveMs > 0 && ++this.#idleTicks > IDLE_TICKS_ALLOWED) {
      this.fail(`nothing came for ${(1.5 * keepaliveMs) / 1000} s`);
    }
  }

  override _read(): void {}

  // The libraries cork the stream while they write a packet's parts, so what arrives here is whole packets.
  override _writev(parts: { chunk: Buffer }[], done: () => void): void {
    const bytes = Buffer.concat(parts.map(({ chunk }) => chunk));
    this.amendGreeting?.(bytes);
    this.amendGreeting = undefined;
    if (this.#socket.writable) this.#socket.write(bytes, () => done());
    else done();
  }

  override _write(chunk: Buffer, _encoding: string, done: () => void): void {
    this._writev([{ chunk }], done);
  }

  override _final(done: () => void): void {
    done();
    if (!this.#isPeerGone) this.destroy();
  }

  override _destroy(error: Error | null, done: () => void): void {
    clearInterval(this.#ticker);
    this.#held = undefined;
    this.#flush();
    const socket = this.#socket;
    if ("connecting" in socket && socket.connecting) socket.destroy();
    if (!socket.destroyed) {
      // Closing with bytes unread would reset the connection, and the peer could lose the last acknowledgements.
      const timer = setTimeout(() => socket.destroy(), CLOSING_GRACE_MS).unref();
      socket.once("close", () => clearTimeout(timer));
      socket.end().resume();
    }
    this.#problem ??= error?.message;
    this.#settings.onEnd?.(this.#problem);
    done();
  }
}
