import { parquetWriteBuffer } from "hyparquet-writer";
import type { Event } from "../../event/event.ts";
import { instantToMs } from "../../event/time.ts";
import { tableOf } from "./table.ts";

const TYPES = {
  time: "TIMESTAMP",
  number: "DOUBLE",
  text: "STRING",
  bool: "BOOLEAN",
  integer: "INT64",
  json: "STRING",
} as const;
const TO_THE_MILLISECOND = "2026-03-14T09:26:53.589Z".length;

export function parquetOf(events: readonly Event[]): Uint8Array {
  const columnData = tableOf(events, TO_THE_MILLISECOND).map(({ name, type, cells }) => ({
    name,
    type: TYPES[type],
    nullable: true,
    data: type === "time" ? cells.map((cell) => new Date(instantToMs(String(cell)))) : cells,
  }));
  return new Uint8Array(parquetWriteBuffer({ columnData, codec: "SNAPPY", rowGroupSize: events.length }));
}
