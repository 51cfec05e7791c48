// The latest retained message of each topic, within a bound in memory and one in the channel.
import { hasExpired } from "../../base/expiry.ts";
import type { Log } from "../../base/log.ts";
import { storedBytes } from "../../channel/state-size.ts";
import type { StateChange } from "../../event/message.ts";
import { TopicTree } from "../../protocols/mqtt/topic-tree.ts";
import { bytesInMemory, fromRecord, type Published, toRecord } from "./published.ts";
import type { Store } from "./store.ts";

const PREFIX = "mqtt/retained/";

interface Entry {
  readonly message: Published;
  readonly storedBytes: number;
}

export class Retained {
  /** How many had to make room for others. */
  discarded = 0;
  /** Oldest first. */
  readonly #entries = new Map<string, Entry>();
  readonly #tree = new TopicTree<string>();
  /** For a topic with commits under way: what it held before, and after each of them. */
  readonly #versions = new Map<string, { by?: Published; entry: Entry | undefined }[]>();
  #bytes = 0;

  constructor(
    private readonly options: { maxRetainedBytes: number },
    private readonly store: Store,
    private readonly log: Log,
  ) {}

  get size(): number {
    return this.#entries.size;
  }

  /** Gives the highest sequence. */
  restore(state: ReadonlyMap<string, string>): number {
    const entries: Entry[] = [];
    for (const [key, value] of state) {
      if (!key.startsWith(PREFIX)) continue;
      entries.push({ message: fromRecord(JSON.parse(value)), storedBytes: storedBytes({ key, value }) });
    }
    entries.sort((a, b) => a.message.sequence - b.message.sequence);
    for (const entry of entries) this.#put(entry.message.topic, entry);
    this.#makeRoom();
    return entries.at(-1)?.message.sequence ?? 0;
  }

  get(topic: string): Published | undefined {
    const message = this.#entries.get(topic)?.message;
    if (!message?.expiry || !hasExpired(message.expiry)) return message;
    this.#remove(topic);
    return undefined;
  }

  topicsMatching(filters: readonly string[]): string[] {
    return [...this.#tree.matchedBy(filters, this.size)];
  }

  /** An empty message clears its topic. Gives the change to commit with it. Call `settle` after that commit. */
  keep(message: Published): StateChange {
    const { topic, payload } = message;
    const change = { key: PREFIX + topic, value: payload.length > 0 ? JSON.stringify(toRecord(message)) : null };
    let entry = change.value === null ? undefined : { message, storedBytes: storedBytes(change) };
    if (
      entry &&
      (bytesInMemory(message) > this.options.maxRetainedBytes || entry.storedBytes > this.store.largestRecordBytes)
    ) {
      this.#discard(`a retained message of ${payload.length} bytes alone exceeds`);
      [entry, change.value] = [undefined, null];
    }
    const versions = this.#versions.get(topic) ?? [{ entry: this.#entries.get(topic) }];
    this.#versions.set(topic, versions);
    versions.push({ by: message, entry });
    this.#put(topic, entry);
    this.#makeRoom();
    return change;
  }

  /** A message that the channel refused gives way to the one before it. */
  settle(message: Published): void {
    const { topic, phase } = message;
    const versions = this.#versions.get(topic) ?? [];
    const index = versions.findIndex(({ by }) => by === message);
    if (index <= 0) return;
    if (phase === "refused") {
      versions.splice(index, 1);
      this.#put(topic, versions.at(-1)?.entry);
    } else {
      versions.splice(0, index);
    }
    if (versions.length === 1) this.#versions.delete(topic);
  }

  #makeRoom(): void {
    const { options, store } = this;
    const fits = (part: number) =>
      this.#bytes <= part * options.maxRetainedBytes && store.used.retained <= part * store.thirdBytes;
    if (fits(1)) return;
    // Several at a time, since finding a Map's first entry walks past the deleted ones.
    for (const topic of this.#entries.keys()) {
      if (fits(0.99) || (fits(1) && this.size === 1)) return;
      this.#remove(topic);
      this.#discard("the oldest retained messages are no longer served: together they exceed");
    }
  }

  #discard(what: string): void {
    this.discarded++;
    this.log.warnRarely("retained", `${what} "maxRetainedBytes", or their share of "channel.maxBytes"`);
  }

  #remove(topic: string): void {
    this.#put(topic, undefined);
    this.#versions.delete(topic);
    this.store.remove(PREFIX + topic);
  }

  #put(topic: string, entry: Entry | undefined): void {
    const old = this.#entries.get(topic);
    this.#bytes += (entry ? bytesInMemory(entry.message) : 0) - (old ? bytesInMemory(old.message) : 0);
    this.store.used.retained += (entry?.storedBytes ?? 0) - (old?.storedBytes ?? 0);
    this.#entries.delete(topic);
    if (entry) this.#entries.set(topic, entry);
    if (entry && !old) this.#tree.set(topic, topic);
    if (old && !entry) this.#tree.delete(topic);
  }
}
