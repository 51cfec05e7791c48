import type { Log } from "../../base/log.ts";
import type { Publication } from "../../protocols/mqtt/publish.ts";
import { overlap } from "../../protocols/mqtt/topics.ts";
import { bytesInMemory } from "./outbox.ts";

/** The latest retained message of each topic, in bounded memory. */
export class Retained {
  readonly #byTopic = new Map<string, Publication>();
  #bytes = 0;

  constructor(
    private readonly options: { maxRetainedBytes: number },
    private readonly log: Log,
  ) {}

  private get maxBytes(): number {
    return this.options.maxRetainedBytes;
  }

  /** An empty message clears its topic. */
  keep(message: Publication): void {
    this.#forget(message.topic);
    if (message.payload.length === 0) return;
    this.#byTopic.set(message.topic, message);
    this.#bytes += bytesInMemory(message);
    if (this.#bytes <= this.maxBytes) return;
    this.log.warnRarely("retained", 'retained messages exceed "maxRetainedBytes", so the oldest are no longer served');
    if (bytesInMemory(message) > this.maxBytes) this.#forget(message.topic);
    for (const topic of this.#byTopic.keys()) {
      if (this.#bytes <= this.maxBytes) break;
      this.#forget(topic);
    }
  }

  *matching(filters: readonly string[]): Generator<Publication> {
    const topics = new Set(filters.flatMap((filter) => this.#topicsMatching(filter)));
    for (const topic of topics) {
      // Looked up late, so that a slow subscriber gets no value older than one it has had live.
      const message = this.#byTopic.get(topic);
      if (message) yield message;
    }
  }

  #topicsMatching(filter: string): string[] {
    const wildcard = filter.search(/\/?[#+]/);
    if (wildcard < 0) return [filter];
    const prefix = filter.slice(0, wildcard);
    return [...this.#byTopic.keys()].filter((topic) => topic.startsWith(prefix) && overlap(filter, topic));
  }

  #forget(topic: string): void {
    const old = this.#byTopic.get(topic);
    if (!old) return;
    this.#byTopic.delete(topic);
    this.#bytes -= bytesInMemory(old);
  }
}
