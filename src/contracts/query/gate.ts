import { QueryError } from "./prepared.ts";

export const QUERIES_AT_ONCE = 4;
const MOST_WAITING = 200;

/** Lets a few queries at a time through to one store, in the order they came. */
export class Gate {
  private running = 0;
  private readonly waiting = new Set<() => void>();

  async pass<T>(signal: AbortSignal, work: () => Promise<T>): Promise<T> {
    if (this.running < QUERIES_AT_ONCE) this.running++;
    else await this.turn(signal);
    try {
      return await work();
    } finally {
      const [next] = this.waiting;
      if (next) next();
      else this.running--;
    }
  }

  private turn(signal: AbortSignal): Promise<void> {
    if (this.waiting.size >= MOST_WAITING) {
      throw new QueryError("busy", `${MOST_WAITING} queries already wait for this store: try again later`);
    }
    return new Promise((resolve, reject) => {
      const admit = () => {
        this.waiting.delete(admit);
        resolve();
      };
      this.waiting.add(admit);
      signal.addEventListener("abort", () => this.waiting.delete(admit) && reject(signal.reason));
    });
  }
}
