// What the translators of all kinds of sink share.
import type { Settings } from "./settings.ts";

/** Gives the sink's options, less those of delivery. A password is to be read from the environment's `variable`. */
export type Translator = (sink: Settings, variable: string) => Record<string, unknown>;

/** Cygnus's `data_model`, as one of ours. Cygnus would start with any other, and then lose every event. */
export function dataModelOf(sink: Settings, models: readonly string[]): string {
  const choices = models.map((model) => `dm-${model}`);
  const plain = (text: string) => text.toLowerCase().replaceAll("-", "");
  return sink.choice("data_model", choices, "dm-by-entity", plain).slice("dm-".length);
}

export function layoutOf(sink: Settings): string {
  return `cygnus-${sink.choice("attr_persistence", ["row", "column"], "row")}`;
}

export function namingOf(sink: Settings) {
  return { encoding: sink.flag("enable_encoding"), lowercase: sink.flag("enable_lowercase") };
}

/** A user name that the Docker image read from a file stays in that file. */
export function userOf(sink: Settings, key: string): string | undefined {
  const reference = sink.property(key)?.reference;
  return reference?.startsWith("${file:") ? reference : sink.text(key);
}
