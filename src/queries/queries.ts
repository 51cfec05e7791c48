// The named queries of one configuration. They have connections of their own, so none holds up delivery.

import { systemClock as clock } from "../base/clock.ts";
import { DeadlinePassed, withDeadline } from "../base/deadline.ts";
import { errorText, UsageError } from "../base/errors.ts";
import { type Arguments, bindArguments } from "../contracts/query/arguments.ts";
import { Gate } from "../contracts/query/gate.ts";
import type { QueryOptions } from "../contracts/query/options.ts";
import { planQuery, type QueryPlan } from "../contracts/query/plan.ts";
import { type Explanation, type PreparedQuery, QueryError } from "../contracts/query/prepared.ts";
import type { Sink } from "../contracts/sink.ts";
import type { Value, ValueObject } from "../event/event.ts";

export interface Queries {
  /** Throws a UsageError for a wrong name or parameter, and otherwise a QueryError. */
  run(name: string, parameters: Record<string, Value>, signal: AbortSignal): Promise<ValueObject[]>;
  /** Undefined if there is no such query. */
  parametersOf(name: string): string[] | undefined;
}

export interface QuerySettings {
  queries: Readonly<Record<string, QueryOptions>>;
  redact(text: string): string;
  /** Makes another instance of a configured sink. */
  createSink(name: string): Promise<Sink>;
}

interface Entry {
  plan: QueryPlan;
  prepared: PreparedQuery;
  gate: Gate;
}

export class NamedQueries implements Queries {
  private readonly entries = new Map<string, Entry>();
  private readonly stores = new Map<string, { sink: Sink; gate: Gate }>();
  private readonly closing = new AbortController();

  private constructor(private readonly redact: QuerySettings["redact"]) {}

  /** Does no I/O. For a new configuration, open another and close this one. */
  static async open({ queries, redact, createSink }: QuerySettings): Promise<NamedQueries> {
    const opened = new NamedQueries(redact);
    for (const [name, asking] of Map.groupBy(Object.entries(queries), ([, query]) => query.sink)) {
      const sink = await createSink(name);
      if (!sink.query) throw new UsageError(`sink "${name}" answers no queries`);
      const gate = new Gate();
      opened.stores.set(name, { sink, gate });
      for (const [queryName, query] of asking) {
        const { plan } = planQuery(query);
        opened.entries.set(queryName, { plan, prepared: sink.query(plan), gate });
      }
    }
    return opened;
  }

  get names(): string[] {
    return [...this.entries.keys()];
  }

  parametersOf(name: string): string[] | undefined {
    return this.entries.get(name)?.plan.parameters.keys().toArray();
  }

  run(name: string, parameters: Record<string, Value>, signal: AbortSignal): Promise<ValueObject[]> {
    return this.ask(name, parameters, signal, async ({ plan, prepared }, args, limited) => {
      const rows = await prepared.run(args, limited);
      if (rows.length <= plan.maxRows) return rows;
      throw new QueryError("rows", `the result is over the limit of ${plan.maxRows} rows ("maxRows"): ask for fewer`);
    });
  }

  explain(name: string, parameters: Record<string, Value>, signal: AbortSignal): Promise<Explanation> {
    return this.ask(name, parameters, signal, ({ prepared }, args, limited) => prepared.explain(args, limited));
  }

  private async ask<T>(
    name: string,
    parameters: Record<string, Value>,
    signal: AbortSignal,
    work: (entry: Entry, args: Arguments, signal: AbortSignal) => Promise<T>,
  ): Promise<T> {
    const entry = this.entries.get(name);
    if (!entry) throw new UsageError(`there is no query "${name}": the queries are ${this.names.join(", ") || "none"}`);
    const { plan, gate } = entry;
    const args = bindArguments(plan, parameters);
    const startMs = clock.monotonicMs();
    try {
      return await withDeadline(clock, plan.timeoutMs, AbortSignal.any([signal, this.closing.signal]), (limited) =>
        gate.pass(limited, () => work(entry, args, limited)),
      );
    } catch (error) {
      if (error instanceof QueryError) throw error;
      // The store's own limit starts later than ours, but a busy gateway may hear of it first.
      if (error instanceof DeadlinePassed || clock.monotonicMs() - startMs >= plan.timeoutMs) {
        throw new QueryError(
          "timeout",
          `timed out: no result within the limit of ${plan.timeoutMs / 1000}s ("timeout")`,
        );
      }
      throw new QueryError("store", this.redact(errorText(error)));
    }
  }

  async close(): Promise<void> {
    this.closing.abort(new QueryError("busy", "the gateway is stopping or reloading"));
    await Promise.allSettled(this.stores.values().map(({ sink }) => sink.close()));
  }
}
