import { readFileSync } from "node:fs";
import { basename, isAbsolute, relative, resolve } from "node:path";
import { buffer } from "node:stream/consumers";
import { fileProblem } from "../config/document.ts";
import { type Config, loadConfig } from "../config/load.ts";
import { suggestion } from "../config/nearest.ts";
import { errorText, UsageError } from "../errors.ts";
import { type Event, type Reading, withOriginalNames } from "../event/event.ts";
import { publicEvent, stringifyJson } from "../event/json.ts";
import { instantFromMs } from "../event/time.ts";
import { createDecoder } from "../formats/decoder.ts";
import { type Message, Refusal } from "../formats/message.ts";
import { createLog, printable } from "../log.ts";
import { createSink } from "../sinks/registry.ts";
import type { Sink } from "../sinks/sink.ts";
import { messageKind, type SourceOptions } from "../sources/registry.ts";
import { CONFIG_FLAG, JSON_FLAG, parseCall, print } from "./command.ts";

export const help = `Usage: cygnet explain [--config FILE] [--topic TOPIC | --path PATH] [options] FILE|-

Shows the events that one message becomes, the rules that apply and where each sink would write.
It opens no channel and no connection. With neither --topic nor --path, FILE is read as a spool file.

  --topic TOPIC      the message arrives on this MQTT topic
  --path PATH        the message is posted to this HTTP path
  --header 'K: V'    an HTTP header; may be repeated
  --source NAME      the source that takes it; by default the first with an input that matches
  --client-id ID     the MQTT client id, for inputs that use {clientId}
  --user NAME        the sender's user name, for inputs that use {user}
  --json             prints a line an event: {event, rules, destinations}

Exits with 1 if the message would be refused, or an event would become a dead letter.`;

const FLAGS = {
  ...CONFIG_FLAG,
  ...JSON_FLAG,
  topic: { type: "string" },
  path: { type: "string" },
  header: { type: "string", multiple: true },
  source: { type: "string" },
  "client-id": { type: "string" },
  user: { type: "string" },
} as const;

const SOURCES_OF_KIND = {
  topic: "MQTT source: add one, or use --path",
  path: "HTTP source: add one, or use --topic",
  file: "spool source: say how the message arrives, with --topic or --path",
};

interface Explanation {
  event: ReturnType<typeof publicEvent>;
  rules: string[];
  destinations: Record<string, Readonly<Record<string, string>>>;
  /** Why a sink has no destination for it. */
  deadLetters?: Record<string, string>;
}

function readHeaders(lines: readonly string[]): Record<string, string> {
  const headers: Record<string, string> = Object.create(null);
  for (const line of lines) {
    const [, name, value = ""] = /^([\w-]+)\s*:(.*)$/s.exec(line) ?? [];
    if (name === undefined) throw new UsageError("--header takes a name and a value, as in 'Fiware-Service: city'");
    headers[name.toLowerCase()] = value.trim();
  }
  return headers;
}

async function readBody(file: string): Promise<Uint8Array> {
  try {
    return file === "-" ? await buffer(process.stdin) : readFileSync(file);
  } catch (error) {
    throw new UsageError(`cannot read ${file}: ${fileProblem(error)}`);
  }
}

function candidateSources(config: Config, kind: Message["kind"], wanted: string | undefined) {
  const candidates = Object.entries(config.sources).filter(([, options]) => messageKind(options) === kind);
  if (candidates.length === 0) throw new UsageError(`the configuration has no ${SOURCES_OF_KIND[kind]}`);
  const names = candidates.map(([name]) => name);
  if (wanted === undefined) return candidates;
  if (names.includes(wanted)) return candidates.filter(([name]) => name === wanted);
  throw new UsageError(`no source "${wanted}" takes a ${kind}: ${suggestion(wanted, names, "sources that do")}`);
}

/** The name that a spool source would see: the path below its folder, or for a file elsewhere its own name. */
function spoolAddress(file: string, options: SourceOptions, baseFolder: string): string {
  const below = "path" in options ? relative(resolve(baseFolder, String(options.path)), file) : "..";
  return below.startsWith("..") || isAbsolute(below) ? basename(file) : below;
}

async function decode(config: Config, message: Message, wanted: string | undefined, receivedAtMs: number) {
  let unmatched: unknown;
  for (const [source, options] of candidateSources(config, message.kind, wanted)) {
    const decoder = await createDecoder(options.inputs, message.kind, new Map());
    const address =
      message.kind === "file" ? spoolAddress(message.address, options, config.baseFolder) : message.address;
    try {
      return { source, readings: decoder.decode({ ...message, address }, { receivedAtMs }).readings };
    } catch (error) {
      if (!(error instanceof Refusal && error.kind === "unmatched")) throw error;
      unmatched ??= error;
    }
  }
  throw unmatched;
}

function destinationsOf(event: Event, to: readonly string[], config: Config, sinks: ReadonlyMap<string, Sink>) {
  const found: Pick<Explanation, "destinations" | "deadLetters"> = { destinations: {} };
  for (const [name, sink] of sinks) {
    if (!to.includes(name)) continue;
    try {
      const { names } = sink.destination(config.sinks[name]?.names === "original" ? withOriginalNames(event) : event);
      const shown = Object.entries(names).map(([key, text]) => [key, key === "url" ? config.redact(text) : text]);
      found.destinations[name] = Object.fromEntries(shown);
    } catch (error) {
      found.deadLetters = { ...found.deadLetters, [name]: errorText(error) };
    }
  }
  return found;
}

function describe({ event, rules, destinations, deadLetters = {} }: Explanation): string[] {
  const attributes = Object.entries(event.attrs).map(([name, { value, ...details }]) => {
    const more = stringifyJson(details);
    return `    ${name} = ${stringifyJson(value)}${more === "{}" ? "" : `  ${more}`}`;
  });
  const sinks = [
    ...Object.entries(destinations).map(([sink, names]) => {
      const parts = Object.entries(names).map(([kind, name]) => `${kind} "${name}"`);
      return `  to ${sink}: ${parts.join(", ")}`;
    }),
    ...Object.entries(deadLetters).map(([sink, reason]) => `  to ${sink}: a dead letter: ${reason}`),
  ];
  return [
    `"${event.entityId}" of type "${event.entityType}", in service "${event.service}" at "${event.servicePath}"`,
    `  time: ${event.time}`,
    "  attributes:",
    ...attributes,
    `  rules: ${rules.join(", ") || "none"}`,
    ...(sinks.length ? sinks : ["  to no sink: it is acknowledged, and counted as filtered"]),
  ];
}

export async function run(args: string[]): Promise<number> {
  const { values, positionals } = parseCall(args, FLAGS, ["FILE"]);
  const { topic, path, header = [] } = values;
  const [file = "-"] = positionals;
  if (topic !== undefined && path !== undefined) throw new UsageError("give --topic or --path, not both");
  const config = loadConfig(values.config);
  const message: Message = {
    kind: topic !== undefined ? "topic" : path !== undefined ? "path" : "file",
    address: topic ?? path?.replace(/^(?!\/)/, "/") ?? file,
    headers: readHeaders(header),
    body: await readBody(file),
    clientId: values["client-id"],
    user: values.user,
  };
  const receivedAtMs = Date.now();
  const { source, readings } = await decode(config, message, values.source, receivedAtMs);

  const log = createLog({ level: "warn", redact: config.redact });
  const sinks = new Map<string, Sink>();
  for (const [name, options] of Object.entries(config.sinks)) {
    sinks.set(name, await createSink(options, { name, baseFolder: config.baseFolder, log }));
  }

  function explain(decoded: Reading, index: number): Explanation {
    const rules: string[] = [];
    const { reading, to } = config.rules.apply(decoded, rules, source);
    const [receivedAt, sequence] = [instantFromMs(receivedAtMs), index + 1];
    const stamps = { eventId: `${"0".repeat(16)}-${sequence}`, gateway: config.gatewayId, receivedAt, sequence };
    const event = { ...reading, ...stamps, time: reading.time ?? receivedAt };
    return { event: publicEvent(event), rules, ...destinationsOf(event, to, config, sinks) };
  }

  const explanations = readings.map(explain);
  for (const explanation of explanations) {
    print(values.json ? stringifyJson(explanation) : describe(explanation).map(printable).join("\n"));
  }
  if (readings.length === 0) process.stderr.write("the message is accepted, and has nothing to store\n");
  const [reason] = explanations.flatMap(({ deadLetters = {} }) => Object.values(deadLetters));
  if (reason !== undefined) throw new Error(`an event would become a dead letter: ${printable(reason)}`);
  return 0;
}
