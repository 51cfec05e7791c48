import { systemClock } from "../base/clock.ts";

const CLEAR_LINE = "\r\x1b[K";

/** Says on standard error how long work is going: in place on a terminal, and otherwise a line now and then. */
export async function withProgress<T>(describe: () => string | Promise<string>, work: Promise<T>): Promise<T> {
  const { isTTY } = process.stderr;
  const startedMs = systemClock.monotonicMs();
  let isDone = false;
  async function tell(): Promise<void> {
    const line = `${await describe()} (${Math.round((systemClock.monotonicMs() - startedMs) / 1000)} s)`;
    if (isDone) return;
    process.stderr.write(isTTY ? CLEAR_LINE + line : `${line}\n`);
    timer.refresh();
  }
  // The work itself reports a gateway that has gone.
  const timer = setTimeout(() => tell().catch(() => {}), isTTY ? 1000 : 10_000);
  try {
    return await work;
  } finally {
    isDone = true;
    clearTimeout(timer);
    if (isTTY) process.stderr.write(CLEAR_LINE);
  }
}
