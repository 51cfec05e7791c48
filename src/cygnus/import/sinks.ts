import { suggestion } from "../../base/document/nearest.ts";
import { translateMongo, translateSth } from "./mongo-sinks.ts";
import { Commented, withComments } from "./output.ts";
import type { Settings } from "./settings.ts";
import { sqlTranslator } from "./sql-sinks.ts";
import { translateElasticsearch, translateKafka } from "./stream-sinks.ts";
import type { Translator } from "./translator.ts";
import { translateCarto, translateCkan, translateDynamodb, translateHdfs, translateOrion } from "./web-sinks.ts";

/** By the last part of Cygnus's class name. */
const TRANSLATORS = new Map<string, Translator>([
  ["NGSIPostgreSQLSink", sqlTranslator("postgresql")],
  ["NGSIPostgisSink", sqlTranslator("postgis")],
  ["NGSIMySQLSink", sqlTranslator("mysql")],
  ["NGSIMongoSink", translateMongo],
  ["NGSISTHSink", translateSth],
  ["NGSIKafkaSink", translateKafka],
  ["NGSIElasticsearchSink", translateElasticsearch],
  ["NGSIHDFSSink", translateHdfs],
  ["NGSICKANSink", translateCkan],
  ["NGSIDynamoDBSink", translateDynamodb],
  ["NGSIOrionSink", translateOrion],
  ["NGSICartoDBSink", translateCarto],
]);

export interface ImportedSink {
  name: string;
  settings: Settings;
  channel: string;
  usesMappings: boolean;
  usesGrouping: boolean;
  options: Record<string, unknown>;
  /** How many of Cygnus's sinks it stands for. */
  workers: number;
}

/** One of our names for a source or sink. */
export const componentName = (name: string) => name.replace(/[^\p{L}\p{N}_.-]|^[.-]/gu, "_").slice(0, 64);

function deliveryOf(sink: Settings) {
  const size = sink.integer("batch_size", 1, 1);
  const intervals = (sink.text("batch_retry_intervals") ?? "5000").split(/\s*,\s*/);
  if (!intervals.every((ms) => /^\d{1,12}$/.test(ms) && Number(ms) > 0)) {
    sink.refuseValue("batch_retry_intervals", "milliseconds above 0, with commas between them");
  }
  const ttl = sink.integer("batch_ttl", 10, -1);
  if (ttl !== -1) sink.note("batch_ttl", `changed from ${ttl} retries to unlimited, so that an outage loses nothing`);
  const batch = { size, timeout: `${sink.integer("batch_timeout", 30, 0)}s` };
  return {
    batch:
      size > 1
        ? batch
        : new Commented('One event a write, as in Cygnus. With "batch": {} a backlog drains far faster.', batch),
    retry: new Commented(`Cygnus had batch_ttl = ${ttl}. -1 never gives up.`, {
      intervals: intervals.map((ms) => (Number(ms) % 1000 ? `${Number(ms)}ms` : `${Number(ms) / 1000}s`)),
      maxRetries: -1,
    }),
  };
}

/** Undefined for a sink that is left out, which is reported. */
export function importSink(name: string, settings: Settings, channels: readonly string[]): ImportedSink | undefined {
  const kind = settings.required("type")?.split(".").at(-1);
  if (kind === undefined) return undefined;
  const translate = TRANSLATORS.get(kind);
  if (!translate) {
    settings.leaveOut(`cygnet can't import a ${kind}, only ${[...TRANSLATORS.keys()].join(", ")}`);
    return undefined;
  }
  const channel = settings.required("channel");
  if (channel !== undefined && !channels.includes(channel)) {
    settings.refuse("channel", `the channel "${channel}" is not listed: ${suggestion(channel, channels, "channels")}`);
  }
  const [usesMappings, usesGrouping] = [settings.flag("enable_name_mappings"), settings.flag("enable_grouping")];
  const variable = `${name.toUpperCase().replace(/\W/g, "_").replace(/^\d/, "_$&")}_PASSWORD`;
  const names = usesMappings || usesGrouping ? "mapped" : "original";
  const options = { ...translate(settings, variable), names, ...deliveryOf(settings) };
  return {
    name: componentName(name),
    settings,
    channel: channel ?? "",
    usesMappings,
    usesGrouping,
    options,
    workers: 1,
  };
}

/** Cygnus gave each event to just one of these sinks, so the first does the work of all. */
export function foldSinks([first, ...others]: readonly ImportedSink[]): ImportedSink[] {
  if (!first) return [];
  for (const { settings, options } of others) {
    const differing = Object.keys({ ...first.options, ...options }).filter(
      (key) =>
        key !== "password" && withComments([options[key] ?? null]) !== withComments([first.options[key] ?? null]),
    );
    const loss = differing.length ? `; NOT CARRIED OVER: its own ${differing.join(", ")}` : "";
    settings.note("type", `folded into "${first.name}" as one of its workers, since the two shared the events${loss}`);
  }
  return [{ ...first, workers: Math.min(others.length + 1, 64) }];
}
