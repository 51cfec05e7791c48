// One connection to the hub: sends events in small batches, learns how far the hub has stored them, and notices when
// the hub no longer answers.
import { type Clock, waitAtMost } from "../../base/clock.ts";
import { BatchEncoder, nextBatch } from "../../protocols/hub/encoder.ts";
import {
  HAS_BACKLOG,
  HAS_OVERTAKEN,
  type HubNote,
  KINDS,
  messageOf,
  noteMessage,
  readHubNote,
  type SiteNote,
} from "../../protocols/hub/messages.ts";
import { checkDates } from "../../protocols/hub/server-certificate.ts";
import type { Dialled } from "./dial.ts";
import type { Shipment } from "./shipment.ts";
import { SendWindow } from "./window.ts";

export interface ConnectionSettings {
  gatewayId: string;
  keepaliveMs: number;
  /** How long the hub may take to answer. */
  patienceMs: number;
  onNote(note: HubNote, connection: Connection): void;
}

/** A batch's last event. A piece has none. */
type Label = { stream: string; position: number } | undefined;

/** The hub will never take a batch. */
export class RejectedByHub extends Error {
  constructor(
    reason: string,
    private readonly batch: Label,
  ) {
    super(`the hub rejects it: ${reason}`);
  }

  /** The batch may also be one that an earlier write left under way, with other events. */
  isFor({ stream, events }: Shipment): boolean {
    return this.batch?.stream === stream.name && events.some(({ sequence }) => sequence === this.batch?.position);
  }
}

const CLOSING_MS = 1000;
const LONGEST_ROUND_TRIP_MS = 2000;
/** How many times smaller than its weight a batch is expected to be: at first, and at most. */
const [FIRST_RATIO, BEST_RATIO] = [15, 40];

export class Connection {
  /** The site's name, once the hub has given it. */
  site: string | undefined;
  /** Why it ended. */
  cause: Error | undefined;
  /** Why the hub stores nothing at present. */
  hubWaitsFor: string | undefined;
  /** Of the batches so far. */
  batchBytes = 0;
  /** Of the request that opened it, up to what a link itself can take. */
  readonly roundTripMs: number;
  private encoder: BatchEncoder | undefined;
  private readonly window = new SendWindow<Label>();
  /** For each stream, the highest position that the hub has stored, and the highest that is encoded for it. */
  private readonly marks = new Map<string, number>();
  private readonly encodedThrough = new Map<string, number>();
  /** The encoded messages that wait for room in the window. They must leave in this order, whatever else is due. */
  private readonly outbox: { message: Buffer; label: Label }[] = [];
  private ratio = FIRST_RATIO;
  /** A hub that lost the last connection expects a backlog, until it is told otherwise. */
  private hasToldOfBacklog = true;
  private heardAtMs: number;
  private pingedAtMs: number | undefined;
  private changed = Promise.withResolvers<void>();

  constructor(
    private readonly dialled: Dialled,
    private readonly settings: ConnectionSettings,
    private readonly clock: Clock,
  ) {
    this.heardAtMs = clock.monotonicMs();
    this.roundTripMs = Math.min(this.ageMs, LONGEST_ROUND_TRIP_MS);
    const { webSocket, socket } = dialled;
    webSocket.on("message", (message: Buffer) => {
      try {
        if (!this.cause) this.receive(message);
      } catch (error) {
        this.end(error as Error);
      }
      this.wake();
    });
    webSocket.on("error", (error) => this.end(error));
    webSocket.on("close", () => this.end(new Error("the connection to the hub was cut")));
    // A long message on a thin link shows life well before it is whole.
    socket.on("data", () => (this.heardAtMs = this.clock.monotonicMs()));
    webSocket.resume();
  }

  /** Never less than its age at the hub. */
  get ageMs(): number {
    return this.clock.monotonicMs() - this.dialled.askedAtMs;
  }

  markOf(stream: string): number {
    return this.marks.get(stream) ?? 0;
  }

  async welcomed(signal: AbortSignal): Promise<void> {
    await this.until(() => this.site !== undefined, signal);
  }

  /** Resolves once the hub has synced them all. Leaves out what has been sent before, so a retry costs nothing. */
  async send(shipment: Shipment, signal: AbortSignal): Promise<void> {
    const { stream, events } = shipment;
    const sentThrough = Math.max(this.markOf(stream.name), this.encodedThrough.get(stream.name) ?? 0);
    let next = events.findLastIndex(({ sequence }) => sequence <= sentThrough) + 1;
    await this.until(() => {
      while (this.flush() && next < events.length) next = this.encode(shipment, next);
      return this.markOf(stream.name) >= (events.at(-1)?.sequence ?? 0);
    }, signal);
  }

  /** The hub answers once it has dealt with all that was sent before. */
  async askMark(stream: string, signal: AbortSignal): Promise<number> {
    await this.until(() => this.flush(), signal);
    await this.until(() => this.window.labels.length === 0, signal);
    this.marks.delete(stream);
    this.tell({ askMark: stream });
    await this.until(() => this.marks.has(stream), signal);
    return this.markOf(stream);
  }

  /** Gives the bytes that it took. */
  tell(note: SiteNote): number {
    const message = noteMessage(note);
    this.dialled.webSocket.send(message);
    return message.length;
  }

  /** Call it every second or so. */
  checkLife(): void {
    const { keepaliveMs, patienceMs } = this.settings;
    const nowMs = this.clock.monotonicMs();
    const askedAtMs = this.window.oldestSentAtMs ?? this.pingedAtMs;
    if (askedAtMs !== undefined && nowMs - Math.max(askedAtMs, this.heardAtMs) > patienceMs) {
      this.end(new Error(`the hub has not answered for ${Math.round(patienceMs / 1000)}s`));
    } else if (askedAtMs === undefined && nowMs - this.heardAtMs >= keepaliveMs) {
      this.pingedAtMs = nowMs;
      this.dialled.webSocket.send(messageOf(KINDS.ping));
    }
  }

  /** Tells the hub that the site leaves on purpose. */
  async close(): Promise<void> {
    this.dialled.webSocket.close(1000);
    await waitAtMost(
      this.clock,
      CLOSING_MS,
      this.until(() => false, undefined),
    );
    this.end(new Error("the sink is closed"));
  }

  end(cause: Error): void {
    this.cause ??= cause;
    this.dialled.webSocket.terminate();
    this.wake();
  }

  /** Rejects with the cause if the connection ends first. */
  private async until(isDone: () => boolean, signal: AbortSignal | undefined): Promise<void> {
    const wake = () => this.wake();
    signal?.addEventListener("abort", wake);
    try {
      for (signal?.throwIfAborted(); !isDone(); signal?.throwIfAborted()) {
        if (this.cause) throw this.cause;
        await this.changed.promise;
      }
    } finally {
      signal?.removeEventListener("abort", wake);
    }
  }

  private wake(): void {
    this.changed.resolve();
    this.changed = Promise.withResolvers();
  }

  /** Sends what the window has room for, and tells whether there is room for more. */
  private flush(): boolean {
    while (this.window.hasRoom && !this.cause) {
      const next = this.outbox.shift();
      if (!next) return true;
      this.window.sent(next.label, next.message.length, this.clock.monotonicMs());
      this.dialled.webSocket.send(next.message);
    }
    return false;
  }

  /** Encodes one batch from `start` on, and gives the index after its last event. */
  private encode({ stream, events: all, hasBacklog, hasOvertaken }: Shipment, start: number): number {
    const { messageBytes } = this.window;
    const { events, weight } = nextBatch(all, start, messageBytes * this.ratio);
    const end = start + events.length;
    let rest = (this.encoder as BatchEncoder).encode(stream, events);
    this.ratio = Math.min(BEST_RATIO, Math.max(weight / rest.length, this.ratio / 2));
    this.batchBytes += rest.length;
    for (; rest.length > 2 * messageBytes; rest = rest.subarray(messageBytes)) {
      this.outbox.push({ message: messageOf(KINDS.piece, rest.subarray(0, messageBytes)), label: undefined });
    }
    this.hasToldOfBacklog = hasBacklog || (this.hasToldOfBacklog && end < all.length);
    const flags = (this.hasToldOfBacklog ? HAS_BACKLOG : 0) | (hasOvertaken ? HAS_OVERTAKEN : 0);
    const position = events.at(-1)?.sequence ?? 0;
    this.outbox.push({ message: messageOf(KINDS.batch + flags, rest), label: { stream: stream.name, position } });
    this.encodedThrough.set(stream.name, position);
    return end;
  }

  private receive(message: Buffer): void {
    this.pingedAtMs = undefined;
    if (message[0] === KINDS.note) this.read(readHubNote(message.subarray(1)));
    if (message[0] !== KINDS.confirm) return;
    this.hubWaitsFor = undefined;
    for (const label of this.window.confirmed(message.readUInt8(1), this.clock.monotonicMs())) {
      if (label) this.marks.set(label.stream, label.position);
    }
  }

  private read(note: HubNote): void {
    const { welcome, timeMs, marks = [], waitsFor, rejected, farewell } = note;
    if (timeMs !== undefined && this.dialled.validity) checkDates(this.dialled.validity, timeMs);
    if (rejected !== undefined) throw new RejectedByHub(rejected, this.window.labels.find(Boolean));
    if (farewell !== undefined) throw new Error(`the hub ended the connection: ${farewell}`);
    for (const [stream, position] of marks) this.marks.set(stream, position);
    this.hubWaitsFor = waitsFor ?? this.hubWaitsFor;
    if (welcome && !this.encoder) {
      this.site = welcome.site;
      this.encoder = new BatchEncoder(this.settings.gatewayId, welcome.dictionaryBytes);
    }
    this.settings.onNote(note, this);
  }
}
