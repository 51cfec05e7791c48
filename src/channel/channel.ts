import { type Remote, remoteOf } from "../base/threads.ts";
import { type Ledger, noCounts, type SinkCounts } from "./ledger.ts";
import type { Answer } from "./service.ts";
import type { ChannelStore } from "./store.ts";

/** The channel as the main thread sees it: the store's methods, and its counters as of the latest answer. */
export class Channel {
  readonly store: Remote<ChannelStore>;
  /** Grows with each commit, by the size of its events as text. */
  appendedBytes = 0;
  /** How long the disk took over the last append, where the store tells. */
  syncMs: number | undefined;
  /** Why nothing can be committed at present. */
  blockedBy: string | undefined;
  private readonly watchers = new Set<(method: string) => void>();

  constructor(
    invoke: (method: string, args: unknown[]) => Promise<Answer>,
    public ledger: Ledger,
  ) {
    this.store = remoteOf<ChannelStore>(async (method, args) => {
      const answer = await invoke(method, args);
      this.ledger = answer.ledger;
      if (method === "append") this.syncMs = answer.commitMs;
      for (const watcher of this.watchers) watcher(method);
      return answer.result;
    });
  }

  counts(sink: string): SinkCounts {
    return this.ledger.sinks.get(sink) ?? noCounts();
  }

  /** Calls back after each answer of the store, with the name of the method, until the returned function is called. */
  watch(watcher: (method: string) => void): () => void {
    this.watchers.add(watcher);
    return () => this.watchers.delete(watcher);
  }
}
