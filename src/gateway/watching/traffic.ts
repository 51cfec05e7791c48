// The counts behind Cygnus's /v1/stats and /v1/admin/metrics, since the start or the last reset.
import { addUp } from "../../channel/ledger.ts";
import type { WriteCount } from "../../delivery/write-counts.ts";
import type { Message } from "../../event/message.ts";

const MOST_PAIRS = 2000;
const LONGEST_NAME = 100;
/** Senders choose the names, so those past the limit share one entry. */
const OTHERS = "(others)";

const noCounts = () => ({ requests: 0, requestBytes: 0, requestErrors: 0, written: 0, writeErrors: 0, waitedMs: 0 });
type Counts = ReturnType<typeof noCounts>;

function metricsOf(all: readonly Counts[]) {
  const sum = (name: keyof Counts) => all.reduce((total, counts) => total + counts[name], 0);
  return {
    incomingTransactions: sum("requests"),
    incomingTransactionRequestSize: sum("requestBytes"),
    incomingTransactionResponseSize: 0,
    incomingTransactionErrors: sum("requestErrors"),
    serviceTime: sum("waitedMs") / (sum("written") || 1),
    outgoingTransactions: sum("written") + sum("writeErrors"),
    outgoingTransactionRequestSize: 0,
    outgoingTransactionResponseSize: 0,
    outgoingTransactionErrors: sum("writeErrors"),
  };
}

function byPath(entries: readonly (readonly [path: string, Counts])[]) {
  const paths = [...Map.groupBy(entries, ([path]) => path.replace(/^\//, ""))];
  const metrics = (some: typeof entries) => metricsOf(some.map(([, counts]) => counts));
  const subservs = Object.fromEntries(paths.map(([path, some]) => [path, metrics(some)]));
  return { subservs, sum: entries.length ? metrics(entries) : {} };
}

export class Traffic {
  /** Messages by source. */
  readonly sources = new Map<string, { received: number; processed: number }>();
  private readonly services = new Map<string, Map<string, Counts>>();
  private pairs = 0;

  countMessage(source: string, { headers, body }: Message, isTaken: boolean): void {
    const ofSource = this.sources.get(source) ?? { received: 0, processed: 0 };
    if (ofSource.received++ === 0) this.sources.set(source, ofSource);
    ofSource.processed += Number(isTaken);
    const path = headers?.["fiware-servicepath"]?.split(",", 1)[0] ?? "/";
    const counts = this.countsOf(headers?.["fiware-service"] ?? "default", path);
    counts.requests++;
    counts.requestBytes += body.length;
    counts.requestErrors += Number(!isTaken);
  }

  addWrites(writes: readonly WriteCount[]): void {
    for (const { service, servicePath, ...counts } of writes)
      addUp<typeof counts>(this.countsOf(service, servicePath), counts);
  }

  metrics() {
    const services = [...this.services].map(([service, paths]) => [service, byPath([...paths])]);
    return {
      services: Object.fromEntries(services),
      sum: byPath([...this.services.values()].flatMap((paths) => [...paths])),
    };
  }

  resetMetrics(): void {
    this.services.clear();
    this.pairs = 0;
  }

  private countsOf(service: string, path: string): Counts {
    const known = this.services.get(service)?.get(path);
    if (known) return known;
    const isKept = this.pairs < MOST_PAIRS && service.length <= LONGEST_NAME && path.length <= LONGEST_NAME;
    if (!isKept && (service !== OTHERS || path !== OTHERS)) return this.countsOf(OTHERS, OTHERS);
    const counts = noCounts();
    this.services.set(service, (this.services.get(service) ?? new Map()).set(path, counts));
    this.pairs++;
    return counts;
  }
}
