import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";

/** What file sinks have written below a folder, oldest file first. A line that is still being written is left out. */
export function archivedIn(folder: string, parse: (line: string) => unknown = JSON.parse) {
  const files = globSync("**/*.jsonl", { cwd: folder }).sort();
  const lines = files.flatMap((file) => readFileSync(join(folder, file), "utf8").split("\n").slice(0, -1));
  return lines.map((line) => parse(line));
}
