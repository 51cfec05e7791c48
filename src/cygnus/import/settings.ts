// Reads an agent's settings, and keeps track of which were read, so that none is dropped silently.
import type { Property } from "./properties.ts";

export class Report {
  /** What was changed or could not be carried over. */
  readonly notes: string[] = [];
  /** What Cygnus could not have run with. */
  readonly mistakes: string[] = [];
  readonly readKeys = new Set<string>();
}

/** The settings below one prefix, such as those of a sink. */
export class Settings {
  constructor(
    private readonly properties: ReadonlyMap<string, Property>,
    private readonly report: Report,
    private readonly prefix: string,
    /** Where this component is listed, for a setting that has no line. */
    private readonly place: string,
  ) {}

  /** `listKey` is the setting that lists the component. */
  child(listKey: string, name: string): Settings {
    const prefix = `${this.prefix}${listKey}.${name}.`;
    const place = this.properties.get(`${prefix}type`)?.place ?? this.placeOf(listKey);
    return new Settings(this.properties, this.report, prefix, place);
  }

  property(key: string): Property | undefined {
    const property = this.properties.get(this.prefix + key);
    this.report.readKeys.add(this.prefix + key);
    return property?.value === "" ? undefined : property;
  }

  /** Flume's `${env:NAME}` becomes our `${NAME}`. */
  text(key: string): string | undefined {
    return this.property(key)?.value.replace(/\$\{(?:env:)?([A-Za-z_]\w*)\}|\$\{/g, (_all, name?: string) =>
      name ? `\${${name}}` : "$${",
    );
  }

  required(key: string): string | undefined {
    const value = this.text(key);
    if (value === undefined) this.refuse(key, "this setting is missing");
    return value;
  }

  names(key: string): string[] {
    const value = this.text(key);
    if (!/[#;,"']/.test(value ?? "")) return [...new Set(value?.split(/\s+/))];
    this.refuseValue(key, "names with spaces between them");
    return [];
  }

  integer(key: string, fallback: number, least: number, most = 2 ** 31 - 1): number {
    const value = this.text(key) ?? String(fallback);
    if (/^[-+]?\d+$/.test(value) && Number(value) >= least && Number(value) <= most) return Number(value);
    this.refuseValue(key, `a whole number from ${least} to ${most}`);
    return fallback;
  }

  flag(key: string, fallback = false): boolean {
    const value = this.text(key)?.toLowerCase() ?? String(fallback);
    if (value !== "true" && value !== "false") this.refuseValue(key, "true or false");
    return value === "true";
  }

  choice<T extends string>(
    key: string,
    choices: readonly T[],
    fallback: T,
    plain = (text: string) => text.toLowerCase(),
  ): T {
    const value = this.text(key) ?? fallback;
    const found = choices.find((choice) => plain(choice) === plain(value));
    if (found === undefined) this.refuseValue(key, `one of ${choices.join(", ")}`);
    return found ?? fallback;
  }

  /** A reference to the environment in place of the secret. `variable` is its name, unless it has one already. */
  secret(key: string, variable: string): string | undefined {
    const reference = this.property(key)?.reference ?? /^\$\{\w+\}$/.exec(this.text(key) ?? "")?.[0];
    if (reference !== undefined || !this.property(key)) return reference;
    this.note(key, `not copied: set the environment variable ${variable} to it`);
    return `\${${variable}}`;
  }

  note(key: string, text: string): void {
    this.report.readKeys.add(this.prefix + key);
    this.report.notes.push(`${this.placeOf(key)}: ${this.prefix}${key}: ${text}`);
  }

  noteIfSet(keys: readonly string[], text: string): void {
    for (const key of keys) if (this.property(key)) this.note(key, text);
  }

  /** Notes that the component is left out, and names each of its settings. */
  leaveOut(reason: string): void {
    const keys = [...this.properties.keys()].filter((key) => key.startsWith(this.prefix));
    for (const key of keys) this.report.readKeys.add(key);
    const names = keys.map((key) => key.slice(this.prefix.length)).join(", ");
    this.report.notes.push(`${this.place}: ${this.prefix.slice(0, -1)}: LEFT OUT: ${reason} (with it go ${names})`);
  }

  refuse(key: string, text: string): void {
    this.report.mistakes.push(`${this.placeOf(key)}: ${this.prefix}${key}: ${text}`);
  }

  refuseValue(key: string, wanted: string): void {
    const value = this.text(key) ?? "";
    const hint = /[#;]/.test(value) ? "; a comment needs a line of its own" : "";
    this.refuse(key, `expected ${wanted}, found ${JSON.stringify(value)}${hint}`);
  }

  placeOf(key: string): string {
    return this.properties.get(this.prefix + key)?.place ?? this.place;
  }
}
