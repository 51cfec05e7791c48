// What one message would become, for `explain`, `test` and the console's playground. Nothing is stored or sent.

import { basename, isAbsolute, relative, resolve } from "node:path";
import { suggestion } from "../base/document/nearest.ts";
import { errorText, UsageError } from "../base/errors.ts";
import { createLog } from "../base/log.ts";
import type { Config } from "../config/load.ts";
import { createSink } from "../config/sinks.ts";
import { inputsOf, type SourceOptions, sourceDescriptor } from "../config/sources.ts";
import type { Sink } from "../contracts/sink.ts";
import { type Event, withOriginalNames } from "../event/event.ts";
import { publicEvent } from "../event/json.ts";
import { type Message, Refusal } from "../event/message.ts";
import { instantFromMs } from "../event/time.ts";
import type { ExplainedReading } from "../formats/context.ts";
import { createDecoder, explainReadings } from "../formats/decoder.ts";
import { createPreview } from "../processing/preview.ts";

const SOURCES_OF_KIND = {
  topic: "MQTT source: add one, or use --path",
  path: "HTTP source: add one, or use --topic",
  file: "spool source: say how the message arrives, with --topic or --path",
};

export interface Explanation {
  event: ReturnType<typeof publicEvent>;
  /** Where its time came from, in words. */
  timeSource?: string | undefined;
  rules: readonly string[];
  urgent?: true | undefined;
  destinations: Record<string, Readonly<Record<string, string>>>;
  /** Why a sink has no destination for it. */
  deadLetters?: Record<string, string>;
  /** The steps that it also goes through, whose effect depends on what a running gateway remembers. */
  processing?: string[] | undefined;
  /** The alarms whose `raise` is true for it. */
  alarms?: string[] | undefined;
  /** The expressions that its attributes don't suit. */
  problems?: string[] | undefined;
}

function candidateSources(config: Config, kind: Message["kind"], wanted: string | undefined) {
  const candidates = Object.entries(config.sources).filter(
    ([, options]) => sourceDescriptor(options).messageKind === kind,
  );
  if (candidates.length === 0) throw new UsageError(`the configuration has no ${SOURCES_OF_KIND[kind]}`);
  const names = candidates.map(([name]) => name);
  // Nothing is sent to a source that polls, and its inputs usually match any path.
  const polls = (options: SourceOptions) => Number(sourceDescriptor(options).openPoller !== undefined);
  if (wanted === undefined) return candidates.sort(([, a], [, b]) => polls(a) - polls(b));
  if (names.includes(wanted)) return candidates.filter(([name]) => name === wanted);
  throw new UsageError(`no source "${wanted}" takes a ${kind}: ${suggestion(wanted, names, "sources that do")}`);
}

/** The name that a spool source would see: the path below its folder, or for a file elsewhere its own name. */
function spoolAddress(file: string, options: SourceOptions, baseFolder: string): string {
  const folder = sourceDescriptor(options).claims?.(options).path?.path;
  const below = folder === undefined ? ".." : relative(resolve(baseFolder, folder), file);
  return below.startsWith("..") || isAbsolute(below) ? basename(file) : below;
}

async function decode(config: Config, message: Message, wanted: string | undefined, receivedAtMs: number) {
  let unmatched: unknown;
  for (const [source, options] of candidateSources(config, message.kind, wanted)) {
    const command = sourceDescriptor(options).commandFor?.(options, message.address);
    if (command) return { source, readings: [], command };
    const decoder = await createDecoder(inputsOf(options), message.kind, new Map());
    const address =
      message.kind === "file" ? spoolAddress(message.address, options, config.baseFolder) : message.address;
    try {
      return { source, readings: await explainReadings(decoder, { ...message, address }, receivedAtMs) };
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

export async function unconnectedSinks(config: Config): Promise<Map<string, Sink>> {
  const log = createLog({ level: "warn", redact: config.redact });
  const sinks = new Map<string, Sink>();
  for (const [name, options] of Object.entries(config.sinks)) {
    sinks.set(name, await createSink(options, { name, baseFolder: config.baseFolder, log }));
  }
  return sinks;
}

/** Throws a Refusal if the message would be refused, and a UsageError if no source could be sent it. */
export async function explainMessage(
  config: Config,
  sinks: ReadonlyMap<string, Sink>,
  message: Message,
  wantedSource: string | undefined,
) {
  const receivedAtMs = Date.now();
  const { source, readings, command } = await decode(config, message, wantedSource, receivedAtMs);
  const preview = await createPreview(config, createLog({ level: "warn", redact: config.redact }));

  function explain(decoded: ExplainedReading, index: number): Explanation {
    const routed = config.rules.apply(decoded, source);
    const { reading, to, steps, alarms, problems } = preview(routed, receivedAtMs);
    const [receivedAt, sequence] = [instantFromMs(receivedAtMs), index + 1];
    const stamps = { eventId: `${"0".repeat(16)}-${sequence}`, gateway: config.gatewayId, receivedAt, sequence };
    const event = { ...reading, ...stamps, time: reading.time ?? receivedAt };
    const processing = steps.length > 0 ? steps : undefined;
    return {
      event: publicEvent(event),
      timeSource: decoded.timeSource,
      rules: routed.matched,
      urgent: reading.urgent,
      processing,
      alarms: alarms.length > 0 ? alarms : undefined,
      problems: problems.length > 0 ? problems : undefined,
      ...destinationsOf(event, to, config, sinks),
    };
  }

  return { source, command, explanations: readings.map(explain) };
}
