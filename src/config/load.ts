import { existsSync } from "node:fs";
import { hostname } from "node:os";
import { dirname, resolve } from "node:path";
import defaults from "../../routing/defaults.json" with { type: "json" };
import {
  type Document,
  describeMistake,
  parseDocument,
  readNamedFile,
  refuseMistakes,
} from "../base/document/document.ts";
import { createRedactor, secretsIn } from "../base/document/secrets.ts";
import { type Replica, replicaEnvironment } from "../base/replica.ts";
import { processingMistakes, processingRoutes } from "../processing/registry.ts";
import { resolveTlsFiles } from "../protocols/listening/options.ts";
import {
  deliveryMistakes,
  listenerMistakes,
  listenersOf,
  missingSink,
  sharingMistakes,
  unreachableSinks,
} from "./cross-checks.ts";
import { loopMistakes } from "./loops.ts";
import { queryMistakes } from "./query-checks.ts";
import { type LoadedRules, loadRules } from "./rule-files.ts";
import { type ConfigOptions, configSchema } from "./schema.ts";
import { type SinkOptions, sinkDescriptor } from "./sinks.ts";
import { inputsOf } from "./sources.ts";
import { unusedInputOptions } from "./unused-options.ts";
import { type Environment, validateWithVariables } from "./variables.ts";

export const USUAL_FILE = "cygnet.json";

export interface Config extends Omit<ConfigOptions, "rules"> {
  /** Undefined when running on the embedded defaults. */
  file: string | undefined;
  /** Relative paths start here. The channel's, the listeners' and the codecs' are already absolute. */
  baseFolder: string;
  gatewayId: string;
  replica: Replica;
  rules: LoadedRules;
  /** What is allowed but probably not meant, each with its file and line. */
  warnings: string[];
  /** Hides every secret of this configuration. */
  redact(text: string): string;
}

function readDocument(file: string | undefined): Document {
  if (file === undefined) return { file: "the default configuration", value: defaults, lineOf: () => 1 };
  return parseDocument(file, readNamedFile(file));
}

/** With no path, reads ./cygnet.json if there is one, else the embedded defaults. Throws a UsageError. */
export function loadConfig(path: string | undefined, given: Environment = process.env): Config {
  const { replica, env } = replicaEnvironment(given);
  const file = path ?? (existsSync(USUAL_FILE) ? USUAL_FILE : undefined);
  const baseFolder = resolve(file === undefined ? "." : dirname(file));
  const document = readDocument(file);
  const secrets: string[] = [];
  const { output, mistakes = [] } = validateWithVariables(configSchema, document.value, { env, baseFolder }, secrets);
  refuseMistakes(document, mistakes);
  const options = output as ConfigOptions;
  refuseMistakes(document, [
    ...listenerMistakes(options),
    ...sharingMistakes(options, baseFolder),
    ...missingSink(options),
    ...loopMistakes(options),
    ...deliveryMistakes(options),
    ...processingMistakes(options),
    ...queryMistakes(options),
  ]);

  // Only the document still tells the default intervals from a user's own.
  const written = document.value as { sinks?: Record<string, { retry?: { intervals?: unknown } }> };
  for (const [name, { retry }] of Object.entries(options.sinks)) {
    retry.backOff ??= written.sinks?.[name]?.retry?.intervals === undefined;
  }
  for (const listener of listenersOf(options)) resolveTlsFiles(listener.options, baseFolder);
  for (const input of Object.values(options.sources).flatMap(inputsOf))
    input.codec &&= resolve(baseFolder, input.codec);
  const { gatewayId = hostname(), channel, admin, sources, sinks } = options;
  /** Throws if no sink at all would get events. Gives the sinks that would get none. */
  function checkRoutes(routesTo: readonly string[]) {
    const unreachable = unreachableSinks(options, [...routesTo, ...processingRoutes(options)]);
    if (unreachable.length === Object.keys(sinks).length) refuseMistakes(document, unreachable);
    return unreachable;
  }
  const rules = loadRules(options.rules, {
    document,
    baseFolder,
    gatewayId,
    sources: Object.keys(sources),
    sinks,
    checkRoutes,
    hubs: Object.keys(sinks).filter((name) => sinkDescriptor(sinks[name] as SinkOptions).linksToHub),
    hubRulesFolder: `${resolve(baseFolder, channel.path)}.rules`,
  });
  const unreachable = checkRoutes(rules.routesTo);
  const warnings = [
    ...[...unreachable, ...unusedInputOptions(sources)].map((mistake) => describeMistake(document, mistake)),
    ...rules.files.flatMap(({ ruleSet }) => ruleSet.warnings),
  ];
  return {
    ...options,
    file: file && resolve(file),
    baseFolder,
    gatewayId,
    replica,
    channel: { ...channel, path: resolve(baseFolder, channel.path) },
    rules,
    warnings,
    redact: createRedactor([...secrets, ...secretsIn({ admin, sources, sinks })]),
  };
}
