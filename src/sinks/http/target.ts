// Where an event's request goes: the URL and the headers, with their placeholders filled in.
import type { Destination } from "../../contracts/sink.ts";
import type { Event } from "../../event/event.ts";
import { compileText, IDENTITY_FIELDS, isPlaceholder, placeholdersIn } from "../event-template.ts";
import { destinationKey } from "../names.ts";

/** Up to the path. Only what follows may have placeholders, so that no sender chooses the server. */
const SERVER = /^[^/]*\/\/[^/?#]*/;
/** Servers refuse a request's head beyond some 8 KB, with statuses that would make the sink wait. */
const LONGEST_PART = 4000;

export function splitUrl(url: string): [server: string, rest: string] {
  const server = SERVER.exec(url)?.[0] ?? "";
  return [server, url.slice(server.length)];
}

const encoder = (special: RegExp) => (text: string | undefined, name: string) => {
  if (text === undefined) throw new Error(`the request needs {${name}}, which the event lacks`);
  const encoded = text.toWellFormed().replace(special, encodeURIComponent);
  if (encoded.length > LONGEST_PART) throw new Error(`{${name}} is too long for a URL or a header`);
  return encoded;
};
const inUrl = encoder(/\W/gu);
const inHeader = encoder(/[^ -$&-~]|^ | $/gu);

export class Target {
  /** The headers without placeholders. */
  readonly fixedHeaders: Record<string, string> = {};
  readonly isTemplated: boolean;
  /** Events that differ in these go to different destinations. */
  readonly fields: (typeof IDENTITY_FIELDS)[number][];
  /** A webhook's path and query are often its secret, so only this is shown. */
  readonly origin: string;
  private readonly server: string;
  private readonly steps: { isTemplated: boolean; fill(event: Event): string }[];
  private readonly query: (event: Event) => string;
  private readonly headers: [string, (event: Event) => string][] = [];
  private readonly single: Destination;

  constructor({ url, headers }: { url: string; headers: Record<string, string> }) {
    const [server, rest] = splitUrl(url);
    const [, path = "", query = ""] = /^([^?]*)(.*)$/s.exec(rest) ?? [];
    this.server = server;
    this.origin = new URL(url).origin;
    this.single = { key: "events", names: { url: this.origin } };
    this.steps = path
      .split(/\/(?![^{}]*\})/)
      .map((step) => ({ isTemplated: placeholdersIn(step).length > 0, fill: compileText(step, inUrl) }));
    this.query = compileText(query, inUrl);
    for (const [name, value] of Object.entries(headers)) {
      if (placeholdersIn(value).some(isPlaceholder)) this.headers.push([name, compileText(value, inHeader)]);
      else this.fixedHeaders[name] = value;
    }
    const used = [rest, ...Object.values(headers)].flatMap(placeholdersIn).filter(isPlaceholder);
    this.isTemplated = used.length > 0;
    this.fields = IDENTITY_FIELDS.filter((field) => used.includes(field));
  }

  /** Throws if the event can't be addressed. */
  of(event: Event): { url: string; headers: Record<string, string> } {
    const steps = this.steps.map(({ isTemplated, fill }) => {
      const step = fill(event);
      // No escape keeps these from leading to another resource.
      if (isTemplated && /^\.{0,2}$/.test(step)) throw new Error(`"${step}" can't be a step of a URL's path`);
      return step;
    });
    const headers = Object.fromEntries(this.headers.map(([name, fill]) => [name, fill(event)]));
    return { url: this.server + steps.join("/") + this.query(event), headers };
  }

  destination(event: Event): Destination {
    if (this.isTemplated) this.of(event);
    if (this.fields.length === 0) return this.single;
    const names = Object.fromEntries(this.fields.map((field) => [field, event[field]]));
    return { key: destinationKey(this.fields.join(), ...Object.values(names)), names: { url: this.origin, ...names } };
  }
}
