import type { Clock } from "./clock.ts";

export class DeadlinePassed extends Error {}

/** Gives up at the deadline, or when `stopped` fires, even if the work ignores its signal. */
export async function withDeadline<T>(
  clock: Clock,
  timeoutMs: number,
  stopped: AbortSignal,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  stopped.throwIfAborted();
  const controller = new AbortController();
  const gaveUp = Promise.withResolvers<never>();
  function giveUp(reason: unknown): void {
    gaveUp.reject(reason);
    controller.abort(reason);
  }
  const onStop = () => giveUp(stopped.reason);
  const text = `timed out: no answer within the deadline of ${timeoutMs / 1000}s ("timeout")`;
  const cancel = clock.after(timeoutMs, () => giveUp(new DeadlinePassed(text)));
  stopped.addEventListener("abort", onStop);
  try {
    return await Promise.race([gaveUp.promise, work(controller.signal)]);
  } finally {
    cancel();
    stopped.removeEventListener("abort", onStop);
  }
}
