import type { Mistake } from "../base/document/document.ts";
import { unusedOptions } from "../formats/options.ts";
import { inputsOf, type SourceOptions } from "./sources.ts";

/** The options of inputs that their formats make no use of. These are warnings, since they were always accepted. */
export function unusedInputOptions(sources: Record<string, SourceOptions>): Mistake[] {
  return Object.entries(sources).flatMap(([name, source]) =>
    inputsOf(source).flatMap((input, index) =>
      unusedOptions(input).map(({ key, cause }) => ({
        path: ["sources", name, "inputs", index, ...key.split(".")],
        text: `this ${cause}`,
      })),
    ),
  );
}
