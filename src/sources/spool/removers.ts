import { startThread, type Thread } from "../../runtime/threads.ts";
import type { Removal, Removed, Remover } from "./disk/remover.ts";
import type { Folders } from "./folders.ts";

/**
 * A thread for each reader that is removing files. On a network share, or a disk that trims as it deletes, one removal
 * takes a millisecond or more, and only doing several at once keeps up with the reading.
 */
export class Removers {
  private readonly idle: Thread<Remover>[] = [];

  constructor(private readonly folders: Folders) {}

  async remove(removals: readonly Removal[]): Promise<Removed> {
    if (removals.length === 0) return { gone: [], stuck: [] };
    const thread = this.idle.pop() ?? (await startThread<Remover>("spoolRemover", this.folders));
    try {
      const removed = await thread.remote.remove(removals);
      this.idle.push(thread);
      return removed;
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
