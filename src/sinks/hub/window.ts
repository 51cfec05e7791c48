// How many bytes may be on their way to the hub. Enough keeps the link busy. More would only queue in front of an
// urgent event, and be sent again after a cut.

const FIRST_BYTES = 6000;
const [LEAST_BYTES, MOST_BYTES] = [1000, 250_000];
/** How long a message may queue on the link, beyond the quickest round trip. */
const QUEUEING_MS = 500;
const MESSAGES_A_WINDOW = 3;
const MOST_MESSAGE_BYTES = 30_000;

interface InFlight<Label> {
  label: Label;
  bytes: number;
  sentAtMs: number;
  /** Its own and those before it. */
  bytesAhead: number;
}

export class SendWindow<Label> {
  private readonly inFlight: InFlight<Label>[] = [];
  private usedBytes = 0;
  private sizeBytes = FIRST_BYTES;
  private quickestMs = Number.POSITIVE_INFINITY;

  get hasRoom(): boolean {
    return this.usedBytes < this.sizeBytes;
  }

  /** Of the messages that are not confirmed, oldest first. */
  get labels(): Label[] {
    return this.inFlight.map(({ label }) => label);
  }

  get oldestSentAtMs(): number | undefined {
    return this.inFlight[0]?.sentAtMs;
  }

  /** The size to aim at. A cut loses the message that it falls into. */
  get messageBytes(): number {
    return Math.min(MOST_MESSAGE_BYTES, Math.ceil(this.sizeBytes / MESSAGES_A_WINDOW));
  }

  sent(label: Label, bytes: number, nowMs: number): void {
    this.usedBytes += bytes;
    this.inFlight.push({ label, bytes, sentAtMs: nowMs, bytesAhead: this.usedBytes });
  }

  /** Gives the labels of the oldest `count` messages. */
  confirmed(count: number, nowMs: number): Label[] {
    const messages = this.inFlight.splice(0, count);
    for (const { bytes, bytesAhead, sentAtMs } of messages) {
      this.usedBytes -= bytes;
      const tookMs = Math.max(1, nowMs - sentAtMs);
      this.quickestMs = Math.min(this.quickestMs, tookMs);
      const fitting = bytesAhead * Math.min(2, (this.quickestMs + QUEUEING_MS) / tookMs);
      // A lone small message that came back quickly says nothing against a larger window.
      const next = fitting < bytesAhead ? fitting : Math.max(fitting, this.sizeBytes);
      this.sizeBytes = Math.min(MOST_BYTES, Math.max(LEAST_BYTES, next));
    }
    return messages.map(({ label }) => label);
  }
}
