/** Columns whose heading starts with ">" are set to the right. */
export function table(headings: string[], rows: string[][]): string[] {
  if (rows.length === 0) return [];
  const all = [headings.map((heading) => heading.replace(">", "")), ...rows];
  const widths = headings.map((_, column) => Math.max(...all.map((row) => row[column]?.length ?? 0)));
  const fit = (cell: string, column: number) =>
    headings[column]?.startsWith(">") ? cell.padStart(widths[column] ?? 0) : cell.padEnd(widths[column] ?? 0);
  return all.map((row) => row.map(fit).join("  ").trimEnd());
}
