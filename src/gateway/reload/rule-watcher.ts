import { fileVersion } from "../../base/file-version.ts";
import type { Config } from "../../config/load.ts";
import { codecFiles } from "../../config/sources.ts";

export function watchedFiles({ rules, sources }: Config): string[] {
  return [...new Set([...rules.files.map(({ path }) => path), ...codecFiles(sources)])];
}

/** Gives a function to call every few seconds, which names the rules files and codecs that were edited since. */
export function watchRuleFiles(config: Config): () => string[] {
  const watched = watchedFiles(config).map((path) => ({ path, loaded: fileVersion(path), seen: "" }));
  return () =>
    watched.flatMap((file) => {
      const version = fileVersion(file.path);
      // One that changed since the last look may be half written.
      const isSettled = version === file.seen;
      file.seen = version;
      if (!isSettled || version === file.loaded) return [];
      file.loaded = version;
      return [file.path];
    });
}
