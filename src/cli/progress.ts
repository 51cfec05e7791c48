import { Alarm, systemClock } from "../base/clock.ts";

const CLEAR_LINE = "\r\x1b[K";

/** Says on standard error how long work is going: in place on a terminal, and otherwise a line now and then. */
export async function withProgress<T>(describe: () => string | Promise<string>, work: Promise<T>): Promise<T> {
  const { isTTY } = process.stderr;
  const startedMs = systemClock.monotonicMs();
  const alarm = new Alarm(systemClock);
  let isDone = false;
  async function keepTelling(): Promise<void> {
    while (!isDone) {
      await alarm.sleep(isTTY ? 1000 : 10_000);
      const text = isDone ? "" : await describe();
      const line = `${text} (${Math.round((systemClock.monotonicMs() - startedMs) / 1000)} s)`;
      if (!isDone) process.stderr.write(isTTY ? CLEAR_LINE + line : `${line}\n`);
    }
  }
  // The work itself reports a gateway that has gone.
  keepTelling().catch(() => {});
  try {
    return await work;
  } finally {
    isDone = true;
    alarm.ring();
    if (isTTY) process.stderr.write(CLEAR_LINE);
  }
}
