// The answers of a named query, kept in the channel. An event takes the one that is there, and never waits for it.

import { withDeadline } from "../../../base/deadline.ts";
import { errorText, UsageError } from "../../../base/errors.ts";
import type { Reading, Value, ValueObject } from "../../../event/event.ts";
import { stringifyJson } from "../../../event/json.ts";
import type { Queries } from "../../../queries/queries.ts";
import { compileField, type FieldReader } from "../../../rules/fields.ts";
import type { StateTable } from "../../state/table.ts";
import type { StepContext } from "../../step.ts";
import { isKeyPart, type Lookup } from "./lookup.ts";
import type { EnrichOptions } from "./options.ts";

/** The query's first row, or null if it had none, and the running time at which it came. */
type Answer = [row: ValueObject | null, atMs: number];

interface QueryParts extends StepContext {
  queries: Queries;
  redact(text: string): string;
}

const MOST_WANTED = 10_000;
const MOST_KEY_LENGTH = 1000;
const ASKED_AT_ONCE = 4;
const ANSWERS_IN_A_COMMIT = 200;
/** Only a backstop: a query has its own time limit. */
const DEADLINE_MS = 120_000;
const PAUSE_AFTER_FAILURE_MS = 5000;

export class QueryLookup implements Lookup {
  problem: string | undefined;
  private readonly answers: StateTable<Answer>;
  private readonly parameters: { name: string; read: FieldReader; isNeeded: boolean }[];
  /** The parameters to ask with, by the key of their answer. */
  private readonly wanted = new Map<string, Record<string, Value>>();
  private nextRoundMs = 0;

  constructor(
    private readonly query: string,
    private readonly options: EnrichOptions,
    private readonly parts: QueryParts,
  ) {
    this.answers = parts.memory.table("enrich", "some events go without until their row has been asked for again");
    const fields = new Map(Object.entries(options.on ?? {}));
    const names = parts.queries.parametersOf(query) ?? [];
    this.parameters = names.map((name) => ({
      name,
      read: compileField(fields.get(name) ?? name),
      isNeeded: fields.has(name),
    }));
  }

  find(reading: Reading): ValueObject | undefined {
    const values: [string, Value][] = [];
    for (const { name, read, isNeeded } of this.parameters) {
      const value = read(reading);
      if (isKeyPart(value)) values.push([name, value]);
      // One that `on` does not name may have a default.
      else if (isNeeded) return undefined;
    }
    const key = stringifyJson([this.query, values]);
    const [row, atMs = Number.NEGATIVE_INFINITY] = this.answers.get(key) ?? [];
    const isStale = this.parts.memory.nowMs - atMs >= this.options.refresh;
    if (isStale && this.wanted.size < MOST_WANTED && key.length <= MOST_KEY_LENGTH && !this.wanted.has(key)) {
      this.wanted.set(key, Object.fromEntries(values));
    }
    return row ?? undefined;
  }

  refresh(nowMs: number): void {
    if (nowMs < this.nextRoundMs || this.wanted.size === 0) return;
    this.nextRoundMs = Number.POSITIVE_INFINITY;
    void this.askAll()
      .catch(() => false)
      .then((isAnswering) => {
        this.nextRoundMs = isAnswering ? 0 : this.parts.memory.readRunningMs() + PAUSE_AFTER_FAILURE_MS;
      });
  }

  /** Gives false if the store answered nothing. Rejects when the gateway stops. */
  private async askAll(): Promise<boolean> {
    const { memory, chore } = this.parts;
    while (this.wanted.size > 0) {
      const rows = new Map<string, ValueObject | null>();
      const queue = [...this.wanted.entries().take(ANSWERS_IN_A_COMMIT)].values();
      await Promise.all(Array.from({ length: ASKED_AT_ONCE }, () => this.askInTurn(queue, rows)));
      if (rows.size === 0) return false;
      await chore(() => {
        for (const [key, row] of rows) this.answers.set(key, [row, memory.nowMs]);
      });
      for (const key of rows.keys()) this.wanted.delete(key);
    }
    return true;
  }

  /** Takes from a queue that others share, until its first failure. */
  private async askInTurn(queue: Iterable<[string, Record<string, Value>]>, rows: Map<string, ValueObject | null>) {
    const { queries, clock, stopped, log, redact } = this.parts;
    for (const [key, parameters] of queue) {
      try {
        const ask = (signal: AbortSignal) => queries.run(this.query, parameters, signal);
        const [row = null] = await withDeadline(clock, DEADLINE_MS, stopped, ask);
        rows.set(key, row);
        this.problem = undefined;
      } catch (error) {
        stopped.throwIfAborted();
        if (error instanceof UsageError) {
          rows.set(key, null);
          log.warnRarely("parameters", `an event's fields don't suit query "${this.query}": ${redact(error.message)}`);
          continue;
        }
        // The fault may be this value's alone, so it must not stay in front. The next event brings it back.
        this.wanted.delete(key);
        this.problem = redact(`query "${this.query}" failed: ${errorText(error)}`);
        log.warnRarely("query", `${this.problem}; going on with the last known rows`);
        return;
      }
    }
  }
}
