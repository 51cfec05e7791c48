// One MQTT connection's bytes: packets in, packets out, the size limit, the keepalive and the end.
import type { Duplex } from "node:stream";
import { errorText } from "../../base/errors.ts";
import { type Frame, Framer, PINGREQ, PINGRESP, PUBLISH, PUBREL } from "./framer.ts";
import { Outgoing } from "./outgoing.ts";
import { PartialPacket } from "./partial.ts";
import { ProtocolError, Reason } from "./reasons.ts";

export interface LinkSettings {
  /** Our end of the connection. */
  role: "broker" | "client";
  maxPacketBytes: number;
}

export interface LinkHandler {
  /** Takes a packet, or gives a promise to have it offered again once that settles. May throw a ProtocolError. */
  take(frame: Frame, isPeerGone: boolean): Promise<unknown> | undefined;
  /** The link is about to end itself because of this packet. */
  onOversized?(size: number): void;
  /** What was sent has mostly left. */
  onRoom?(): void;
  /** May still send a last packet. */
  onFailing?(reason: number, problem: string): void;
  /** `problem` is undefined after an orderly end. */
  onEnd(problem: string | undefined): void;
}

const PINGS = { client: Buffer.from([PINGREQ << 4, 0]), broker: Buffer.from([PINGRESP << 4, 0]) };
const TICKS_A_KEEPALIVE = 4;
const TICK_WITHOUT_KEEPALIVE_MS = 15_000;
/** Caps what a peer can make us buffer before it has been let in. */
const LONGEST_GREETING_BYTES = 256 * 1024;
/** Beyond one packet. Messages wait for room, so only answers that a peer never reads get this far. */
const MOST_UNSENT_BYTES = 4_000_000;
const CLOSING_GRACE_MS = 2000;

export class Link {
  isOpen = false;
  isEnded = false;
  /** Why it ended, unless that was orderly. */
  problem: string | undefined;

  readonly #framer: Framer;
  readonly #outgoing: Outgoing;
  readonly #partial: PartialPacket;
  #isGreeted = false;
  /** The packet that reading is paused at. */
  #held: Frame | undefined;
  #awaited: Promise<unknown> | undefined;
  #isPaused = false;
  #isDeaf = false;
  #isPeerGone = false;
  #ticker: ReturnType<typeof setTimeout> | undefined;
  #heardAtMs = 0;
  #ticks = 0;

  constructor(
    private readonly socket: Duplex,
    private readonly settings: LinkSettings,
    private readonly handler: LinkHandler,
  ) {
    this.#framer = new Framer(Math.min(settings.maxPacketBytes, LONGEST_GREETING_BYTES), settings.role === "client");
    this.#outgoing = new Outgoing(socket, () => this.isEnded || handler.onRoom?.());
    this.#partial = new PartialPacket({ resume: () => this.#read(), giveUp: (why) => this.fail(why, Reason.busy) });
    socket.on("data", (chunk: Buffer) => {
      if (this.#isDeaf) return;
      this.#heardAtMs = performance.now();
      this.#framer.push(chunk);
      this.#read();
    });
    socket.on("error", (error) => {
      this.problem ??= errorText(error);
    });
    const noteGone = () => {
      this.#isPeerGone = true;
      this.#read();
    };
    socket.on("end", noteGone).on("close", noteGone);
  }

  /** Send no more messages until `onRoom`. */
  get isCongested(): boolean {
    return this.#outgoing.isCongested;
  }

  /** All that was sent is with the socket. */
  get isIdle(): boolean {
    return this.#outgoing.isIdle;
  }

  /** Call it once the connection is accepted. Nothing after the peer's first packet is read until then. */
  open(keepaliveMs: number): void {
    if (this.isEnded) return;
    this.isOpen = true;
    this.#framer.maxPacketBytes = this.settings.maxPacketBytes;
    this.#heardAtMs = performance.now();
    this.#awaitTick(keepaliveMs);
    this.#read();
  }

  /** Whole packets, or the parts of one in a row. */
  send(bytes: Buffer): void {
    if (!this.isEnded) this.#outgoing.add(bytes);
  }

  /** A PUBACK, PUBREC, PUBREL or PUBCOMP that means success. */
  acknowledge(type: number, packetId: number): void {
    const flags = type === PUBREL ? 2 : 0;
    if (!this.isEnded) this.#outgoing.addWord((type << 28) | (flags << 24) | (2 << 16) | packetId);
  }

  stopReading(): void {
    this.#isDeaf = true;
  }

  fail(problem: string, reason: number = Reason.unspecified): void {
    if (this.isEnded) return;
    this.problem ??= problem;
    this.handler.onFailing?.(reason, problem);
    this.end();
  }

  end(): void {
    if (this.isEnded) return;
    const { socket } = this;
    this.isEnded = true;
    this.#isDeaf = true;
    clearTimeout(this.#ticker);
    this.#held = undefined;
    this.#framer.clear();
    this.#partial.release();
    this.#outgoing.flush();
    if ("connecting" in socket && socket.connecting) socket.destroy();
    if (!socket.destroyed) {
      // Closing with bytes unread would reset the connection, and the peer could lose the last acknowledgements.
      const timer = setTimeout(() => socket.destroy(), CLOSING_GRACE_MS).unref();
      socket.once("close", () => clearTimeout(timer));
      socket.end().resume();
    }
    this.handler.onEnd(this.problem);
  }

  #read(): void {
    if (this.#isDeaf) return;
    try {
      let frame = this.#held ?? this.#next();
      while (frame && this.#dispatch(frame)) frame = this.#isDeaf ? undefined : this.#next();
      this.#held = frame;
    } catch (error) {
      // A fault of ours ends this connection, and leaves the others alone.
      this.fail(errorText(error), error instanceof ProtocolError ? error.reason : Reason.unspecified);
    }
    if (this.#outgoing.bytes > this.settings.maxPacketBytes + MOST_UNSENT_BYTES) {
      this.fail("it does not read what is sent to it", Reason.quotaExceeded);
    }
    if (this.#isDeaf) return;
    const framer = this.#framer;
    const hasUnread = this.#held !== undefined || (this.#awaitsOpening && !framer.isEmpty);
    if (!hasUnread && this.#isPeerGone) {
      this.end();
      return;
    }
    if (hasUnread) this.#partial.excuseSilence();
    const mustWait = hasUnread || !this.#partial.holds(framer.heldBytes, framer.wantedBytes);
    if (this.#isPaused === mustWait || this.isEnded) return;
    this.#isPaused = mustWait;
    this.#heardAtMs = performance.now();
    if (mustWait) this.socket.pause();
    else this.socket.resume();
  }

  get #awaitsOpening(): boolean {
    return this.#isGreeted && !this.isOpen;
  }

  /** A packet that was cut before `open` would be measured against the limit for a greeting. */
  #next(): Frame | undefined {
    return this.#awaitsOpening ? undefined : this.#framer.next();
  }

  #dispatch(frame: Frame): boolean {
    const { type, oversize } = frame;
    // An outside broker would send a refused message again for ever, so that one goes on to the handler.
    if (oversize && !(this.isOpen && type === PUBLISH && this.settings.role === "client")) {
      if (this.isOpen) this.handler.onOversized?.(oversize);
      const limit = this.#framer.maxPacketBytes;
      throw new ProtocolError(`a packet of ${oversize} bytes is over the limit of ${limit}`, Reason.packetTooLarge);
    }
    this.#isGreeted = true;
    const awaited = this.handler.take(frame, this.#isPeerGone);
    if (awaited && awaited !== this.#awaited) {
      this.#awaited = awaited;
      const retry = () => {
        this.#awaited = undefined;
        this.#read();
      };
      awaited.then(retry, () => this.end());
    }
    return !awaited;
  }

  #awaitTick(keepaliveMs: number): void {
    const leftMs = this.#heardAtMs + 1.5 * keepaliveMs - performance.now();
    const delayMs = keepaliveMs > 0 ? Math.min(keepaliveMs / TICKS_A_KEEPALIVE, leftMs) : TICK_WITHOUT_KEEPALIVE_MS;
    // After the turn's reads: when the process itself was held up, the peer's ping may lie unread.
    this.#ticker = setTimeout(() => setImmediate(() => this.#tick(keepaliveMs)), Math.max(1, delayMs));
  }

  #tick(keepaliveMs: number): void {
    const { role } = this.settings;
    if (role === "client" && ++this.#ticks % (TICKS_A_KEEPALIVE / 2) === 0) this.send(PINGS.client);
    if (this.#isPaused) {
      // The silence is our own doing. The client's pings lie unread behind its messages, so answer them unseen.
      this.#heardAtMs = performance.now();
      if (role === "broker") this.send(PINGS.broker);
      this.#read();
    } else if (keepaliveMs > 0 && performance.now() - this.#heardAtMs >= 1.5 * keepaliveMs) {
      this.fail(`nothing came for ${(1.5 * keepaliveMs) / 1000} s`, Reason.keepaliveTimeout);
    }
    if (!this.isEnded) this.#awaitTick(keepaliveMs);
  }
}
