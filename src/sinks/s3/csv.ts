import type { Event } from "../../event/event.ts";
import { type Cell, tableOf } from "./table.ts";

/** What a spreadsheet may take for a formula. An apostrophe is here too, so that one in front is always ours. */
const NEEDS_GUARD = /^(?:['\t\r\n]|\s*[=+\-@＝＋－＠])/;

/** Text is always quoted, so an empty one differs from no value. */
function csvCell(cell: Cell | undefined): string {
  if (typeof cell !== "string") return String(cell ?? "");
  return `"${NEEDS_GUARD.test(cell) ? "'" : ""}${cell.replaceAll('"', '""')}"`;
}

export function csvOf(events: readonly Event[]): string {
  const columns = tableOf(events, Number.POSITIVE_INFINITY);
  const rows = events.map((_event, row) => columns.map(({ cells }) => cells[row]));
  return [columns.map(({ name }) => name), ...rows].map((cells) => `${cells.map(csvCell).join(",")}\r\n`).join("");
}
