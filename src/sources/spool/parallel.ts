/** Enough calls to keep the filesystem threads busy, and few enough to leave file descriptors for the sockets. */
const CALLS_AT_ONCE = 16;

/** Like Promise.all over `items.map(task)`, a few at a time. Tasks must not reject. */
export async function inParallel<T, R>(items: readonly T[], task: (item: T) => Promise<R>): Promise<R[]> {
  const results: R[] = [];
  const pending = items.entries();
  async function work(): Promise<void> {
    for (const [index, item] of pending) results[index] = await task(item);
  }
  await Promise.all(Array.from({ length: Math.min(CALLS_AT_ONCE, items.length) }, work));
  return results;
}
