// Runs a named query on a SQL store. The first run reads the table's column types, and compiles the statement.
import assert from "node:assert";
import { createQueryId } from "kysely";
import { systemClock } from "../../../base/clock.ts";
import { errorText } from "../../../base/errors.ts";
import type { Arguments } from "../../../contracts/query/arguments.ts";
import type { QueryPlan } from "../../../contracts/query/plan.ts";
import type { PreparedQuery } from "../../../contracts/query/prepared.ts";
import type { Session, Store } from "../dialect.ts";
import type { Pool } from "../pool.ts";
import { tableLabel } from "../statements.ts";
import { cellValue } from "./cells.ts";
import { compileSelect, type Select } from "./compile.ts";
import { Slot } from "./conditions.ts";
import type { Bound, Flavour, Question, Sql } from "./flavour.ts";

/** cygnet adds columns as attributes appear, and a query for all of them must come to see those. */
const ALL_COLUMNS_LAST_MS = 5000;

interface Compiled extends Pick<Select, "outputs"> {
  text: string;
  slots: readonly unknown[];
  staleAtMs: number;
}

function read(session: Session, question: Question): Promise<unknown[][]> {
  assert(session.read, "a store that has a flavour gives sessions that read");
  return session.read(question);
}

export function prepareSql(plan: QueryPlan, store: Store & { flavour: Flavour }, readers: Pool): PreparedQuery {
  const { flavour } = store;
  const { timeoutMs } = plan;
  const table = { schema: plan.schema ?? store.schema, table: plan.from };
  const compile = (statement: Sql) => store.dialect.compiler.compileQuery(statement.toOperationNode(), createQueryId());
  let known: Compiled | undefined;

  async function compiled(session: Session): Promise<Compiled> {
    if (known && systemClock.monotonicMs() < known.staleAtMs) return known;
    const asking = compile(flavour.describe(table));
    const rows = await read(session, { sql: asking.sql, values: asking.parameters as Bound[], timeoutMs });
    if (rows.length === 0) throw new Error(`there is no table ${tableLabel(table)}, or this account may not read it`);
    const columns = rows.map((row) => flavour.column(row, rows));
    const { statement, outputs } = compileSelect(plan, table, columns, flavour);
    const { sql: text, parameters: slots } = compile(statement);
    const lastsMs = plan.outputs.length === 0 ? ALL_COLUMNS_LAST_MS : Number.POSITIVE_INFINITY;
    known = { text, slots, outputs, staleAtMs: systemClock.monotonicMs() + lastsMs };
    return known;
  }

  function bound({ text, slots }: Compiled, args: Arguments) {
    return { sql: text, values: slots.map((slot) => (slot instanceof Slot ? (slot.fill(args) ?? null) : null)) };
  }

  function use<T>(signal: AbortSignal, work: (session: Session, query: Compiled) => Promise<T>): Promise<T> {
    return readers
      .use(undefined, signal, async (session) => work(session, await compiled(session)))
      .catch((error: unknown) => {
        // The table may have changed.
        known = undefined;
        throw new Error(`cannot query ${store.address}: ${errorText(error)}`);
      });
  }

  return {
    explain: (args, signal) => use(signal, async (_session, query) => bound(query, args)),
    run: (args, signal) =>
      use(signal, async (session, query) => {
        const rows = await read(session, { ...bound(query, args), timeoutMs });
        return rows.map((row) =>
          Object.fromEntries(query.outputs.map(({ name, kind }, index) => [name, cellValue(kind, row[index])])),
        );
      }),
  };
}
