import { statSync } from "node:fs";
import type { LoadedRules } from "../../config/rule-files.ts";
import { errorText } from "../../errors.ts";
import type { Log } from "../../log.ts";

function versionOf(path: string): string {
  try {
    const { mtimeMs, size, ino } = statSync(path);
    return `${mtimeMs} ${size} ${ino}`;
  } catch {
    return "missing";
  }
}

/** Cygnus picks up edits to its files without a restart. Gives a function to call every few seconds. */
export function watchCygnusFiles(rules: LoadedRules, log: Log): () => void {
  const paths = new Set(rules.files.filter(({ ruleSet }) => ruleSet.kind !== "rules").map(({ path }) => path));
  const watched = [...paths].map((path) => ({ path, loaded: versionOf(path), seen: "" }));
  return () => {
    for (const file of watched) {
      const version = versionOf(file.path);
      // One that changed since the last look may be half written.
      const isSettled = version === file.seen;
      file.seen = version;
      if (!isSettled || version === file.loaded) continue;
      file.loaded = version;
      try {
        const { warnings } = rules.reload(file.path);
        log.info(`read ${file.path} again`);
        for (const warning of warnings) log.warn(warning);
      } catch (error) {
        log.error(`keeping the last good rules: ${errorText(error).replaceAll("\n", "; ")}`);
      }
    }
  };
}
