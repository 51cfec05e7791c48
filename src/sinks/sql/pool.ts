import { addAbortListener } from "node:events";
import { systemClock } from "../../base/clock.ts";
import type { Session } from "./dialect.ts";

/** Routers forget a quiet connection without a word, and a write on it would then last until its deadline. */
const LONGEST_IDLE_MS = 60_000;

interface Idle {
  session: Session;
  database: string | undefined;
  sinceMs: number;
}

/** Connections between writes. Delivery bounds how many are in use. */
export class Pool {
  private idle: Idle[] = [];
  private readonly busy = new Set<Session>();
  private isClosed = false;

  constructor(
    private readonly open: (database: string | undefined) => Session,
    private readonly mostIdle: number,
  ) {}

  /** If `work` throws or the signal fires, the connection is dropped, which ends its transaction. */
  async use<T>(database: string | undefined, signal: AbortSignal, work: (session: Session) => Promise<T>): Promise<T> {
    signal.throwIfAborted();
    if (this.isClosed) throw new Error("the sink is closed");
    this.dropStale();
    const reused = this.idle.findLast((idle) => idle.database === database);
    this.idle = this.idle.filter((idle) => idle !== reused);
    const session = reused?.session ?? this.open(database);
    this.busy.add(session);
    const deadline = Promise.withResolvers<never>();
    using _listener = addAbortListener(signal, () => deadline.reject(new Error("no answer before the deadline")));
    try {
      const working = reused ? work(session) : session.connect().then(() => work(session));
      const result = await Promise.race([working, deadline.promise]);
      this.idle.push({ session, database, sinceMs: systemClock.monotonicMs() });
      if (this.idle.length > this.mostIdle) this.idle.shift()?.session.destroy();
      return result;
    } catch (error) {
      session.destroy();
      throw error;
    } finally {
      this.busy.delete(session);
    }
  }

  dropStale(): void {
    const oldestMs = systemClock.monotonicMs() - LONGEST_IDLE_MS;
    this.idle = this.idle.filter(({ session, sinceMs }) => {
      const isFresh = session.isOpen && sinceMs > oldestMs;
      if (!isFresh) session.destroy();
      return isFresh;
    });
  }

  close(): void {
    this.isClosed = true;
    for (const session of [...this.idle.splice(0).map((idle) => idle.session), ...this.busy]) session.destroy();
  }
}
