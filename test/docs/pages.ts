import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { root } from "../support/programs.ts";

export const pages = globSync(["README.md", "docs/**/*.md"], { cwd: root })
  .sort()
  .map((name) => ({ name, text: readFileSync(join(root, name), "utf8") }));

/** The fenced blocks of these languages, each with the place where it starts. */
export function blocksOf(...languages: string[]) {
  return pages.flatMap(({ name, text }) =>
    [...text.matchAll(/^ *```(\w*)\n(.*?)^ *```$/gms)]
      .filter((match) => languages.includes(match[1]))
      .map((match) => ({
        page: name,
        place: `${name}:${text.slice(0, match.index).split("\n").length}`,
        code: match[2],
      })),
  );
}
