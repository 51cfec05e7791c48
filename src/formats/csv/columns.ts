// What each column of a CSV file is for.
import type { Metadata } from "../../event/event.ts";
import type { Field, Input } from "../input.ts";
import { isTimeName } from "../json-record.ts";
import { unitMetadata, withUniqueNames } from "../values.ts";

export interface Column {
  index: number;
  name: string;
  metadata?: Metadata[];
  /** Its cells are never taken for numbers. */
  isText: boolean;
}

const HOBO_SUFFIX = " (LGR S/N:";

/** A name in another letter case will do when none is exact. */
export function columnIndex(names: readonly string[], wanted: string): number {
  const exact = names.indexOf(wanted);
  const lowerCase = wanted.toLowerCase();
  return exact >= 0 ? exact : names.findIndex((name) => name.toLowerCase() === lowerCase);
}

/** The column that `fields.time` or a usual name makes the time, or -1. A time made of several counts as its last. */
export function namedTimeColumn(names: readonly string[], field: Field | undefined): number {
  if (field) {
    const indexes = field.names.map((name) => columnIndex(names, name));
    return indexes.includes(-1) ? -1 : (indexes.at(-1) ?? -1);
  }
  const index = names.findIndex(isTimeName);
  return index >= 0 ? index : names.findIndex((name) => /^date time/i.test(name));
}

function hoboSuffixAt(name: string): number {
  return name.toUpperCase().indexOf(HOBO_SUFFIX);
}

function nameAndUnit(heading: string, unitCell = ""): { name: string; unit: string } {
  const unit = /^\[.*\]$|^\(.*\)$/s.test(unitCell) ? unitCell.slice(1, -1).trim() : unitCell;
  const suffix = hoboSuffixAt(heading);
  if (suffix < 0) return { name: heading, unit };
  const comma = heading.lastIndexOf(",", suffix);
  if (comma < 0) return { name: heading.slice(0, suffix).trim(), unit };
  return { name: heading.slice(0, comma).trim(), unit: heading.slice(comma + 1, suffix).trim() };
}

/** All but the unnamed ones and those that `fields` uses. A guessed time column is among them. */
export function attributeColumns(names: readonly string[], units: readonly string[], input: Input): Column[] {
  const used = new Set(input.usedPaths.map((path) => columnIndex(names, path)));
  const isHobo =
    /^date time/i.test(names[namedTimeColumn(names, input.fields.time)] ?? "") ||
    names.some((name) => hoboSuffixAt(name) >= 0);
  const columns = names.flatMap((heading, index): Column | [] => {
    const { name, unit } = nameAndUnit(heading, units[index]);
    if (name === "" || used.has(index) || (isHobo && name === "#")) return [];
    const isText = [name, heading].some((one) => columnIndex(input.options.keepText ?? [], one) >= 0);
    return { index, name, isText, metadata: unit ? unitMetadata(unit) : undefined };
  });
  return withUniqueNames(columns);
}
