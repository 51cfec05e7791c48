// The hub's end of one site's connection. It deals with the site's messages in order, and confirms what is synced.
import type { Duplex } from "node:stream";
import type { WebSocket } from "ws-portable";
import type { Clock } from "../../base/clock.ts";
import { errorText } from "../../base/errors.ts";
import { intakeBudget, MemoryBudget } from "../../base/memory-budget.ts";
import { wallClock } from "../../base/wall-clock.ts";
import type { SourceContext } from "../../contracts/source.ts";
import { NotAccepting, Refusal } from "../../event/message.ts";
import type { BatchDecoder } from "../../protocols/hub/decoder.ts";
import { batchTooLarge, MOST_BATCH_BYTES } from "../../protocols/hub/dictionary.ts";
import {
  ALL_FLAGS,
  type HubNote,
  KINDS,
  MOST_SITE_MESSAGE_BYTES,
  messageOf,
  noteMessage,
  readSiteNote,
  type SiteNote,
} from "../../protocols/hub/messages.ts";
import { createDecoder, decodeSome, type PackedBatch, type SiteBatch } from "./decoding.ts";
import type { Site } from "./site.ts";

export interface LinkSettings {
  context: SourceContext;
  dictionaryBytes: number;
  keepaliveMs: number;
  onNote(note: SiteNote): void;
  /** Called once. `isInOrder` if the site left on purpose. */
  onEnd(cause: string, isInOrder: boolean): void;
}

/** Apart from intake's budget, which a batch needs as well before it can give these back. */
const pieceBudget = new MemoryBudget(MOST_BATCH_BYTES);

const MESSAGE_OVERHEAD_BYTES = 200;
const MOST_CONFIRMED_AT_ONCE = 200;
/** The streams that a site may have had under way when it was cut. */
const MARKS_IN_WELCOME = 4;
/** Well within the time after which a site on its defaults takes the hub for dead. */
const TELL_OF_WAITING_MS = 8000;
const SILENCE_SLACK_MS = 10_000;
const NORMAL_CLOSURE = 1000;

export const timeToGive = () => (wallClock.isSet ? Math.round(wallClock.nowMs()) : undefined);

const isBatch = (message: Buffer | undefined) => ((message?.[0] ?? 0) & ~ALL_FLAGS) === KINDS.batch;

export class SiteLink {
  /** Of the rules file that went out on this connection. */
  sentRulesHash: string | undefined;
  hasReported = false;
  private readonly startedAtMs: number;
  private readonly decoder: BatchDecoder;
  private readonly inbox: Buffer[] = [];
  private inboxBytes = 0;
  private readonly pieces: Buffer[] = [];
  private pieceBytes = 0;
  private readonly heldPieces = pieceBudget.open("receiving");
  private working: Promise<void> | undefined;
  private heardAtMs: number;
  private answeredAtMs: number;
  private hasToldTime = false;
  private hasEnded = false;

  constructor(
    private readonly webSocket: WebSocket,
    socket: Duplex,
    readonly site: Site,
    private readonly settings: LinkSettings,
    private readonly clock: Clock,
  ) {
    this.startedAtMs = this.heardAtMs = this.answeredAtMs = clock.monotonicMs();
    const { dictionaryBytes } = settings;
    this.decoder = createDecoder(site.name, dictionaryBytes);
    socket.on("data", () => (this.heardAtMs = this.clock.monotonicMs()));
    webSocket.on("message", (message: Buffer) => this.receive(message));
    webSocket.on("error", (error) => this.end(errorText(error)));
    webSocket.on("close", async (code) => {
      // What arrived whole before a cut need not be sent again.
      await this.working;
      this.end(code === NORMAL_CLOSURE ? "it left" : "the connection was cut", code === NORMAL_CLOSURE);
    });
    const marks = [...site.marks].slice(-MARKS_IN_WELCOME);
    this.tell({ welcome: { site: site.name, dictionaryBytes }, marks, timeMs: this.timeToTell() });
  }

  get ageMs(): number {
    return this.clock.monotonicMs() - this.startedAtMs;
  }

  /** False while the site has much left to read. */
  get hasRoom(): boolean {
    return this.webSocket.bufferedAmount < MOST_SITE_MESSAGE_BYTES;
  }

  tell(note: HubNote): void {
    void this.send(noteMessage(note));
  }

  /** Call it every second or so. */
  checkLife(): void {
    const { keepaliveMs, context } = this.settings;
    const nowMs = this.clock.monotonicMs();
    const timeMs = this.timeToTell();
    if (timeMs !== undefined) this.tell({ timeMs });
    if (this.working && this.hasRoom) {
      // The silence is the hub's own.
      this.heardAtMs = nowMs;
      if (nowMs - this.answeredAtMs < TELL_OF_WAITING_MS) return;
      this.answeredAtMs = nowMs;
      this.tell({ waitsFor: context.intake.blockedBy ?? "it is busy" });
    } else if (nowMs - this.heardAtMs > 2 * keepaliveMs + SILENCE_SLACK_MS) {
      this.end("it fell silent");
    }
  }

  /** Confirms what is being stored, and takes nothing more. */
  async finish(): Promise<void> {
    this.webSocket.removeAllListeners("message");
    this.inbox.length = 0;
    await this.working;
  }

  /** `note` is the hub's last word. */
  end(cause: string, isInOrder = false, note?: HubNote): void {
    if (this.hasEnded) return;
    this.hasEnded = true;
    this.inbox.length = this.pieces.length = 0;
    this.heldPieces.release();
    if (note) {
      this.tell(note);
      // Closing with its bytes unread would reset the connection, and the note could be lost.
      this.webSocket.resume();
      this.webSocket.close();
    } else {
      this.webSocket.terminate();
    }
    this.settings.onEnd(cause, isInOrder);
  }

  private timeToTell(): number | undefined {
    const timeMs = this.hasToldTime ? undefined : timeToGive();
    this.hasToldTime ||= timeMs !== undefined;
    return timeMs;
  }

  private send(message: Buffer): Promise<unknown> {
    return new Promise((resolve) => this.webSocket.send(message, resolve));
  }

  private receive(message: Buffer): void {
    if (this.hasEnded) return;
    this.site.seen();
    if (message[0] === KINDS.ping) return void (this.hasRoom && this.send(messageOf(KINDS.ping)));
    this.inbox.push(message);
    this.inboxBytes += message.length + MESSAGE_OVERHEAD_BYTES;
    if (this.inboxBytes > MOST_SITE_MESSAGE_BYTES) this.webSocket.pause();
    this.working ??= this.work();
  }

  private take(): Buffer {
    const message = this.inbox.shift() as Buffer;
    this.inboxBytes -= message.length + MESSAGE_OVERHEAD_BYTES;
    if (this.inboxBytes <= MOST_SITE_MESSAGE_BYTES && this.webSocket.isPaused) this.webSocket.resume();
    return message;
  }

  private async work(): Promise<void> {
    this.answeredAtMs = this.clock.monotonicMs();
    try {
      while (this.inbox.length > 0) await (isBatch(this.inbox[0]) ? this.storeBatches() : this.dealWith(this.take()));
    } catch (error) {
      const reason = errorText(error);
      if (!(error instanceof NotAccepting))
        this.settings.context.intake.countRefused(`site "${this.site.name}": ${reason}`);
      this.end(reason, false, error instanceof Refusal ? { rejected: reason } : { farewell: reason });
    }
    this.working = undefined;
  }

  private async dealWith(message: Buffer): Promise<void> {
    if (message[0] === KINDS.piece) {
      // A copy, since a view would keep the socket's whole buffer.
      this.pieces.push(Buffer.from(message.subarray(1)));
      this.pieceBytes += message.length + MESSAGE_OVERHEAD_BYTES;
      if (this.pieceBytes > MOST_BATCH_BYTES) throw batchTooLarge();
      await this.heldPieces.resize(this.pieceBytes);
      await this.confirm(1);
    } else if (message[0] === KINDS.note) {
      const note = readSiteNote(message.subarray(1));
      this.settings.onNote(note);
      if (note.report?.queued === 0) await this.site.expectBacklog(false);
      if (note.askMark)
        await this.send(noteMessage({ marks: [[note.askMark, await this.site.settledMark(note.askMark)]] }));
    }
  }

  private async storeBatches(): Promise<void> {
    let taken = 0;
    const next = (): PackedBatch | undefined => {
      if (!isBatch(this.inbox[0]) || taken++ >= MOST_CONFIRMED_AT_ONCE) return undefined;
      const message = this.take();
      const bytes = Buffer.concat([...this.pieces.splice(0), message.subarray(1)]);
      this.pieceBytes = 0;
      this.heldPieces.release();
      return { flags: message.readUInt8(0) & ALL_FLAGS, bytes };
    };
    using held = intakeBudget.open("receiving");
    const { batches, fault } = await decodeSome(this.decoder, held, next, this.clock);
    try {
      if (batches.length > 0) await this.site.store(batches, () => !this.hasEnded);
    } catch (error) {
      // The site must learn which batch is the rejected one.
      const isStored = ({ stream, positions }: SiteBatch) =>
        (this.site.marks.get(stream) ?? 0) >= (positions.at(-1) ?? 0);
      void this.confirm(
        Math.max(
          0,
          batches.findIndex((batch) => !isStored(batch)),
        ),
      );
      throw error;
    }
    held.release();
    await this.confirm(batches.length);
    if (fault) throw fault;
  }

  private async confirm(count: number): Promise<void> {
    this.answeredAtMs = this.clock.monotonicMs();
    if (count > 0) await this.send(messageOf(KINDS.confirm, Buffer.of(count)));
  }
}
