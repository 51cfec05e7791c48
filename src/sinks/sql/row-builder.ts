// The rows of one sub-batch while they are made, with what both of our layouts share: the fixed columns and `extra`.

import { createHash } from "node:crypto";
import type { Log } from "../../base/log.ts";
import { isStorable } from "../../base/storable.ts";
import type { Attribute, Event, Value } from "../../event/event.ts";
import { publicAttribute, stringifyJson } from "../../event/json.ts";
import { BEFORE_DECIMALS, type Instant } from "../../event/time.ts";
import { isOutOfRange } from "./cells.ts";
import type { Cell, Column, ColumnType, Insert, NewColumn, NewType, TableDialect, TableName } from "./dialect.ts";
import { type KnownTable, outcomeError, type WritePlan } from "./layout.ts";
import { tableLabel } from "./statements.ts";

export const SHARED_COLUMNS: readonly NewColumn[] = [
  { name: "time", type: "time" },
  { name: "entity_id", type: "label" },
  { name: "entity_type", type: "label" },
  { name: "service_path", type: "label" },
  { name: "gateway", type: "label" },
  { name: "received_at", type: "time" },
  { name: "event_id", type: "label" },
  { name: "extra", type: "extra" },
];

/** A column, and its place in each row. */
export interface Slot {
  readonly name: string;
  readonly type: ColumnType;
  readonly index: number;
}

export interface RowBuilderSettings {
  readonly dialect: TableDialect;
  readonly fixedColumns: readonly NewColumn[];
  readonly maxColumns: number;
  readonly log: Log;
}

/** A row must fit about 8,100 bytes in PostgreSQL and InnoDB. The rest is for its header and the fixed columns. */
const ATTRIBUTE_BYTES_A_ROW = 7000;
/** A number, or the length of a text, with the padding that may come before it. */
const NUMBER_BYTES = 16;
const TEXT_HEADER_BYTES = 4;
/** An entry of a PostgreSQL index holds 2,704 bytes. */
const LONGEST_INDEXED_BYTES = 2600;

function shortened(id: string): string {
  return `${id.slice(0, 200).toWellFormed()}…${createHash("sha256").update(id, "utf16le").digest("hex").slice(0, 16)}`;
}

export class RowBuilder {
  /** The row that is being made. */
  row: (Cell | undefined)[] = [];
  private readonly rows: (Cell | undefined)[][] = [];
  private readonly slots = new Map<string, Slot>();
  private readonly added: NewColumn[] = [];
  private readonly shared: (Slot | undefined)[];
  private extra: Map<string, object> | undefined;
  private rowBytes = 0;
  private lastInstant = "";
  private lastTimeText = "";

  constructor(
    private readonly settings: RowBuilderSettings,
    private readonly name: TableName,
    private readonly table: KnownTable | undefined,
  ) {
    if (!table) for (const column of settings.fixedColumns) this.add(column.name, column.type);
    this.shared = SHARED_COLUMNS.slice(0, -1).map((column) => this.find(column.name));
    // A device must not be able to write into an unrelated table by taking its name as a type.
    if (!this.find("time") && !this.find("entity_id") && !this.find("event_id")) {
      throw outcomeError(
        "failed",
        `the table ${tableLabel(name)} has none of the columns time, entity_id and event_id`,
      );
    }
  }

  find(name: string): Slot | undefined {
    const column = this.table?.columns.get(name);
    return this.slots.get(name) ?? (column && column.type.kind !== "computed" ? this.use(name, column) : undefined);
  }

  /** Why no column can be added, if that is so. */
  get frozen(): string | undefined {
    const count = (this.table?.columns.size ?? 0) + this.added.length;
    return this.table?.frozen ?? (count >= this.settings.maxColumns ? 'it has "maxColumns" columns' : undefined);
  }

  /** Whether `extra` is there, or can be added. It may pass `maxColumns`, being the place for what else does. */
  get offersExtra(): boolean {
    return this.find("extra") !== undefined || this.table?.frozen === undefined;
  }

  has(name: string): boolean {
    return this.slots.has(name) || (this.table?.columns.has(name) ?? false);
  }

  add(name: string, type: NewType): Slot {
    this.added.push({ name, type });
    return this.use(name, { name, type: this.settings.dialect.newTypes[type].type });
  }

  private use(key: string, { name, type }: Column): Slot {
    const slot = { name, type, index: this.slots.size };
    this.slots.set(key, slot);
    return slot;
  }

  startRow(event: Event, time: Instant): void {
    this.row = new Array(this.slots.size);
    this.rowBytes = 0;
    const { shared } = this;
    this.putTime(shared[0], time);
    this.putEntityId(shared[1], event.entityId);
    this.putText(shared[2], event.entityType);
    this.putText(shared[3], event.servicePath);
    this.putText(shared[4], event.gateway);
    this.putTime(shared[5], event.receivedAt);
    this.putText(shared[6], event.eventId);
  }

  private putEntityId(slot: Slot | undefined, id: string): void {
    const isTooLong = this.table?.isCrowded && Buffer.byteLength(id) > LONGEST_INDEXED_BYTES && this.offersExtra;
    this.putText(slot, isTooLong ? shortened(id).replaceAll("\0", "\ufffd") : id);
    if (isTooLong) this.note("cygnet_entity_id", { value: id });
  }

  /** Takes room for the cell in the row. It counts the worst case, and so only once the store has refused a row. */
  takeRoom(cell: Cell | undefined): boolean {
    const { longestInlineBytes } = this.settings.dialect;
    if (!this.table?.isCrowded || !longestInlineBytes) return true;
    const isFixed = typeof cell === "number" || typeof cell === "boolean";
    this.rowBytes += isFixed
      ? NUMBER_BYTES
      : TEXT_HEADER_BYTES + Math.min(Buffer.byteLength(String(cell)), longestInlineBytes);
    return this.rowBytes <= ATTRIBUTE_BYTES_A_ROW || !this.offersExtra;
  }

  putText(slot: Slot | undefined, text: string): void {
    if (!slot) return;
    // Most of a row's labels are those of the row before.
    if (text === this.rows.at(-1)?.[slot.index] || isStorable(text)) {
      this.row[slot.index] = text;
      return;
    }
    this.row[slot.index] = text.toWellFormed().replaceAll("\0", "\ufffd");
    this.needExtra(`cygnet_${slot.name}`, text);
    this.note(`cygnet_${slot.name}`, { value: text });
  }

  private putTime(slot: Slot | undefined, instant: Instant): void {
    if (!slot) return;
    const { type, index, name } = slot;
    if (type.kind === "text" || type.kind === "any") {
      this.row[index] = instant;
      return;
    }
    if (type.kind !== "time") {
      throw outcomeError("failed", `the column "${name}" of ${tableLabel(this.name)} must be a timestamp or text`);
    }
    let kept = instant;
    if (type.range && isOutOfRange(type, instant)) {
      kept = instant < type.range[0] ? type.range[0] : type.range[1];
      this.note(`cygnet_${name}`, { value: instant });
    } else if (instant.length > BEFORE_DECIMALS + type.decimals + 1) {
      // The store would round, perhaps into the next second.
      kept = `${instant.slice(0, type.decimals ? BEFORE_DECIMALS + type.decimals : BEFORE_DECIMALS - 1)}Z`;
      if (/[1-9]/.test(instant.slice(BEFORE_DECIMALS + type.decimals))) this.note(`cygnet_${name}`, { value: instant });
    }
    if (kept !== this.lastInstant) this.lastTimeText = this.settings.dialect.timeText(kept);
    this.lastInstant = kept;
    this.row[index] = this.lastTimeText;
  }

  /** Call it for a value that only `extra` can hold. */
  needExtra(name: string, value: Value): void {
    if (this.offersExtra) return;
    const shown = stringifyJson(value).slice(0, 100);
    throw outcomeError(
      "rejected",
      `no column of ${tableLabel(this.name)} can hold "${name}": ${shown}; add "extra" to it`,
    );
  }

  /** The error for a value that waits until someone gives it a column. */
  lacks(column: string): Error {
    const cause = `the table ${tableLabel(this.name)} has neither the column "${column}" nor "extra"`;
    return outcomeError("failed", `${cause}, and none can be added: ${this.frozen}`);
  }

  /** Keeps in `extra` the parts of an attribute that `held` does not name. */
  keepRest(attribute: Attribute, held: { value: boolean; type?: boolean; time?: boolean }): void {
    const { value, type, time, metadata } = publicAttribute(attribute);
    const rest = {
      value: held.value ? undefined : value,
      type: held.type ? undefined : type,
      time: held.time ? undefined : time,
      metadata,
    };
    if (rest.value !== undefined || (rest.type ?? rest.time ?? metadata) !== undefined) this.note(attribute.name, rest);
  }

  private note(name: string, entry: object): void {
    this.extra ??= new Map();
    this.extra.set(this.extra.has(name) ? `cygnet_attr_${name}` : name, entry);
  }

  /** Whether the row has nothing in `extra` so far, and room for any number of cells. */
  get isRowPlain(): boolean {
    return this.extra === undefined && !this.table?.isCrowded;
  }

  endRow(): void {
    this.rows.push(this.row);
    if (!this.extra) return;
    if (this.offersExtra) {
      const slot = this.find("extra") ?? this.add("extra", "extra");
      this.row[slot.index] = stringifyJson(Object.fromEntries(this.extra));
    } else {
      const what = "attributes' types, times and metadata, and digits that its columns round, are not stored";
      this.settings.log.warnRarely("no extra", `the table ${tableLabel(this.name)} has no column "extra", so ${what}`);
    }
    this.extra = undefined;
  }

  plan(): WritePlan & { steps: [Insert] } {
    const { name: table, rows, added } = this;
    const columns = [...this.slots.values()].map((slot) => slot.name);
    const { fixedColumns } = this.settings;
    return {
      steps: [{ table, columns, rows }],
      changes: added.length ? [{ table, columns: added, fixedColumns }] : [],
    };
  }
}
