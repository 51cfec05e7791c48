// What the channel keeps of commands. They are written out of turn, so a channel that is full of events takes them too.
import { errorText } from "../../base/errors.ts";
import type { Expiry } from "../../base/expiry.ts";
import type { Log } from "../../base/log.ts";
import type { Channel } from "../../channel/channel.ts";
import { storedBytes } from "../../channel/state-size.ts";
import type { CommandStatus } from "../../contracts/commands.ts";

const SPACE = "commands";

export interface CommandRecord extends CommandStatus {
  order: number;
  source?: string | undefined;
  expiry: Expiry;
  /** In base64, for as long as some source has yet to pass it on. */
  payload?: string | undefined;
  /** The sources that are done with it. */
  doneBy: string[];
}

export class CommandRecords {
  bytes = 0;
  /** Oldest first. */
  readonly #byId = new Map<string, { record: CommandRecord; bytes: number }>();
  #unwritten = new Map<string, string | null>();
  #next: Promise<void> | undefined;

  private constructor(
    private readonly channel: Channel,
    private readonly log: Log,
  ) {}

  static async load(channel: Channel, log: Log): Promise<CommandRecords> {
    const records = new CommandRecords(channel, log);
    const stored: CommandRecord[] = [...(await channel.store.state(SPACE)).values()].map((text) => JSON.parse(text));
    for (const record of stored.sort((a, b) => a.order - b.order)) records.#keep(record);
    return records;
  }

  static bytesOf(record: CommandRecord): number {
    return storedBytes({ key: record.id, value: JSON.stringify(record) });
  }

  get(id: string): CommandRecord | undefined {
    return this.#byId.get(id)?.record;
  }

  all(): IteratorObject<CommandRecord> {
    return this.#byId.values().map(({ record }) => record);
  }

  /** Resolves once it is synced. A failure is logged, and the change goes along with the next. */
  put(record: CommandRecord): Promise<void> {
    this.#keep(record);
    return this.#write(record.id, JSON.stringify(record));
  }

  remove(id: string): void {
    this.bytes -= this.#byId.get(id)?.bytes ?? 0;
    this.#byId.delete(id);
    void this.#write(id, null);
  }

  #keep(record: CommandRecord): void {
    const bytes = CommandRecords.bytesOf(record);
    this.bytes += bytes - (this.#byId.get(record.id)?.bytes ?? 0);
    this.#byId.set(record.id, { record, bytes });
  }

  /**
   * All changes of one turn share a transaction. It starts within that turn, so an outcome is on disk before the
   * broker's note that the session is done with the command. Otherwise a crash could repeat it after a later one.
   */
  #write(id: string, value: string | null): Promise<void> {
    this.#unwritten.set(id, value);
    if (this.#next) return this.#next;
    const written = Promise.resolve().then(async () => {
      const changes = this.#unwritten;
      [this.#unwritten, this.#next] = [new Map(), undefined];
      await this.channel.store
        .note([...changes].map(([key, value]) => ({ space: SPACE, key, value })))
        .catch((error) => {
          for (const key of changes.keys())
            this.#unwritten.set(key, this.get(key) ? JSON.stringify(this.get(key)) : null);
          throw error;
        });
    });
    written.catch((error) => this.log.warnRarely("write", `cannot write to the channel: ${errorText(error)}`));
    this.#next = written;
    return written;
  }
}
