// Adds to an event the columns of the row that its fields lead to.
import { resolve } from "node:path";
import { errorText, UsageError } from "../../../base/errors.ts";
import type { Log } from "../../../base/log.ts";
import type { Attribute, Reading, ValueObject } from "../../../event/event.ts";
import { columnIndex } from "../../../formats/csv/columns.ts";
import { compileSelection } from "../../selection.ts";
import type { Lookup } from "./lookup.ts";
import type { EnrichOptions } from "./options.ts";

interface EnrichConfig {
  enrich: Readonly<Record<string, EnrichOptions>>;
  baseFolder: string;
  gatewayId?: string;
}

export interface EnricherParts {
  log: Log;
  /** Where the last good version of each file is kept. */
  copyFolder?: string | undefined;
  /** Without it, the joins with queries are left out. */
  queryLookup?(query: string, options: EnrichOptions, log: Log): Lookup;
  /** Told of each event that a join selects and has no row for. */
  onMiss?(name: string): void;
}

interface Join {
  name: string;
  lookup: Lookup;
  selects(reading: Reading): boolean;
  attributesOf(row: ValueObject): Attribute[];
}

function compileColumns({ add, prefix, on = {} }: EnrichOptions): Join["attributesOf"] {
  const known = new WeakMap<ValueObject, Attribute[]>();
  return (row) => {
    let attrs = known.get(row);
    if (attrs) return attrs;
    const columns = Object.keys(row);
    attrs = [...new Set(add ?? columns.filter((column) => !Object.hasOwn(on, column)))].flatMap((name) => {
      const index = columnIndex(columns, name);
      const value = index < 0 ? null : (row[columns[index] as string] ?? null);
      return value === null ? [] : [{ name: prefix + name, value }];
    });
    known.set(row, attrs);
    return attrs;
  };
}

async function openLookup(name: string, options: EnrichOptions, baseFolder: string, parts: EnricherParts) {
  const log = parts.log.child(`enrich ${name}`);
  if (options.query !== undefined) return parts.queryLookup?.(options.query, options, log);
  const { FileLookup } = await import("./file-lookup.ts");
  const copyPath = parts.copyFolder && resolve(parts.copyFolder, name);
  const lookup = new FileLookup(resolve(baseFolder, options.file ?? ""), copyPath, options, log);
  await lookup.load().catch((error: unknown) => {
    throw new UsageError(`"enrich.${name}": ${errorText(error)}`);
  });
  return lookup;
}

export class Enricher {
  constructor(
    readonly joins: readonly Join[] = [],
    private readonly onMiss?: EnricherParts["onMiss"],
  ) {}

  /** Throws a UsageError if a file can't be read. */
  static async open({ enrich, baseFolder, gatewayId }: EnrichConfig, parts: EnricherParts): Promise<Enricher> {
    const joins: Join[] = [];
    for (const [name, options] of Object.entries(enrich)) {
      const lookup = await openLookup(name, options, baseFolder, parts);
      if (!lookup) continue;
      joins.push({
        name,
        lookup,
        selects: compileSelection(options.when, gatewayId),
        attributesOf: compileColumns(options),
      });
    }
    return new Enricher(joins, parts.onMiss);
  }

  selects(reading: Reading): boolean {
    for (const join of this.joins) if (join.selects(reading)) return true;
    return false;
  }

  /** Each join sees what the earlier ones added. None replaces an attribute. */
  apply(given: Reading): Reading {
    let reading = given;
    for (const { name, lookup, selects, attributesOf } of this.joins) {
      if (!selects(reading)) continue;
      const { attrs } = reading;
      const row = lookup.find(reading);
      if (!row) this.onMiss?.(name);
      const added = row ? attributesOf(row).filter((each) => !attrs.some((own) => own.name === each.name)) : [];
      if (added.length > 0) reading = { ...reading, attrs: [...attrs, ...added] };
    }
    return reading;
  }
}
