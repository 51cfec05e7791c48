import { type Remote, startThread, type Thread } from "../../base/threads.ts";
import type { FileHandler } from "./disk/handler.ts";
import type { Folders } from "./folders.ts";

/**
 * A thread for each reader that is opening or removing files. A backlog is seldom in the cache, and on a network share,
 * or a disk that trims as it deletes, a removal takes a millisecond or more. Only doing several at once keeps up.
 */
export class Handlers {
  private readonly idle: Thread<FileHandler>[] = [];

  constructor(private readonly folders: Folders) {}

  async use<T>(work: (handler: Remote<FileHandler>) => Promise<T>): Promise<T> {
    const thread = this.idle.pop() ?? (await startThread<FileHandler>("spoolFiles", this.folders));
    try {
      const result = await work(thread.remote);
      this.idle.push(thread);
      return result;
    } catch (error) {
      await thread.stop();
      throw error;
    }
  }

  /** Ends the idle threads but `kept` of them. */
  async shrink(kept: number): Promise<void> {
    await Promise.all(this.idle.splice(kept).map((thread) => thread.stop()));
  }
}
