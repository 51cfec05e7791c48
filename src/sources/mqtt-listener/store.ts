// What the broker keeps in the channel: its share of the room there, and the changes that are yet to be written.
import { errorText } from "../../base/errors.ts";
import { storedBytes } from "../../channel/state-size.ts";
import type { SourceContext } from "../../contracts/source.ts";
import type { StateChange } from "../../event/message.ts";

/** Changes that nobody waits for gather for this long, so that they cost few commits of their own. */
const GATHER_MS = 250;
/** How long an answer waits for its commit. A blocked channel must not keep devices from connecting. */
const PATIENCE_MS = 2000;
/** A commit holds 3/40 of the channel, up to 31 MB, and a message that is retained and waits has two records. */
const LARGEST_RECORD_BYTES = 12e6;

/** Gives the changes as they are at the time of writing. They land together. */
type Write = () => StateChange[];

/** Sessions and retained messages may each have a third of the share. Waiting messages get what those leave. */
export class Store {
  readonly used = { sessions: 0, retained: 0, messages: 0 };
  readonly #due = new Map<string, Write>();
  /** Those that need not precede the next message. */
  readonly #lazy = new Map<string, Write>();
  #written: Promise<void> = Promise.resolve();
  #next: Promise<void> | undefined;
  #timer: ReturnType<typeof setTimeout> | undefined;

  constructor(private readonly context: Pick<SourceContext, "intake" | "log" | "channelShare">) {}

  get shareBytes(): number {
    return this.context.channelShare();
  }

  get thirdBytes(): number {
    return this.shareBytes / 3;
  }

  get messageRoomBytes(): number {
    return Math.max(this.thirdBytes, this.shareBytes - this.used.sessions - this.used.retained);
  }

  get largestRecordBytes(): number {
    return Math.min(this.shareBytes / 4, LARGEST_RECORD_BYTES);
  }

  /** Replaces an unwritten change of the same name. */
  change(name: string, write: Write, { isLazy = false } = {}): void {
    (isLazy ? this.#due : this.#lazy).delete(name);
    (isLazy ? this.#lazy : this.#due).set(name, write);
    this.#timer ??= setTimeout(() => void this.saved().catch(() => {}), GATHER_MS);
  }

  remove(key: string): void {
    this.change(key, () => [{ key, value: null }]);
  }

  /** Call it before a message's own changes are submitted: they may name a new session, or need freed room. */
  writeDue(): void {
    if (this.#due.size > 0) this.#write(this.#due);
  }

  /** Resolves once all changes so far are synced. One round runs at a time, so none pile up in a blocked channel. */
  saved(): Promise<void> {
    const round = () => {
      this.#next = undefined;
      return this.writeAll();
    };
    this.#next ??= this.#written.then(round, round);
    return this.#next;
  }

  /** Like `saved`, but never rejects, and gives up on a channel that is blocked. */
  savedIfPossible(): Promise<void> {
    const saved = this.saved();
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, this.context.intake.blockedBy === undefined ? PATIENCE_MS : 0);
      saved.then(resolve, () => resolve()).finally(() => clearTimeout(timer));
    });
  }

  writeAll(): Promise<void> {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#write(this.#due);
    this.#write(this.#lazy);
    return this.#written;
  }

  #write(writes: Map<string, Write>): void {
    let batch: StateChange[] = [];
    let batchBytes = 0;
    for (const write of writes.values()) {
      const changes = write();
      const bytes = changes.reduce((sum, change) => sum + storedBytes(change), 0);
      if (batchBytes + bytes > Math.min(this.largestRecordBytes, 1e6)) {
        this.#submit(batch);
        [batch, batchBytes] = [[], 0];
      }
      for (const change of changes) batch.push(change);
      batchBytes += bytes;
    }
    writes.clear();
    this.#submit(batch);
  }

  #submit(changes: StateChange[]): void {
    if (changes.length === 0) return;
    const { intake, log } = this.context;
    this.#written = intake.remember(changes);
    this.#written.catch((error) => log.debug(`the sessions were not saved: ${errorText(error)}`));
  }
}
