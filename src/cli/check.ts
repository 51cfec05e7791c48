import { systemClock } from "../base/clock.ts";
import { withDeadline } from "../base/deadline.ts";
import { errorText } from "../base/errors.ts";
import { createLog, printable } from "../base/log.ts";
import { type Config, loadConfig } from "../config/load.ts";
import { createSink, type SinkOptions } from "../config/sinks.ts";
import { type SourceOptions, sourceDescriptor } from "../config/sources.ts";
import { checkFiles } from "../gateway/reload/preflight.ts";
import { createPreview } from "../processing/preview.ts";
import { CONFIG_FLAG, parseCall, print } from "./command.ts";

export const help = `Usage: cygnet check [--config FILE] [--connect]

Reads the configuration and its rules files, and reports each mistake with its line.

  --connect    also tries each sink and each outside broker, and stores no event

Exits with 2 for a mistake in a file, and with 1 if a connection fails.`;

const LONGEST_TRY_MS = 15_000;

interface Trial {
  subject: string;
  /** Throws the cause, or gives lines of advice. Undefined means that there is nothing to try. */
  attempt(signal: AbortSignal): Promise<string[] | undefined>;
  timeoutMs: number;
}

function sinkTrial(name: string, options: SinkOptions, { baseFolder, gatewayId, redact }: Config): Trial {
  return {
    subject: `sink "${name}"`,
    timeoutMs: Math.min(options.timeout, LONGEST_TRY_MS),
    async attempt(signal) {
      const sink = await createSink(options, {
        name,
        baseFolder,
        gatewayId,
        log: createLog({ level: "warn", redact }, name),
      });
      try {
        return await sink.check?.(signal);
      } finally {
        await sink.close();
      }
    },
  };
}

function sourceTrials(name: string, options: SourceOptions, { baseFolder }: Config): Trial[] {
  const { tryConnection } = sourceDescriptor(options);
  if (!tryConnection) return [];
  const attempt = () => tryConnection(options, baseFolder);
  return [{ subject: `source "${name}"`, timeoutMs: LONGEST_TRY_MS, attempt }];
}

async function report({ subject, attempt, timeoutMs }: Trial): Promise<{ lines: string[]; hasFailed: boolean }> {
  try {
    const advice = await withDeadline(systemClock, timeoutMs, new AbortController().signal, attempt);
    const lines = (advice ?? []).flatMap((text) => text.split("\n")).map((line) => `  ${line}`);
    return { lines: [`${subject}: ${advice ? "ok" : "nothing to try"}`, ...lines], hasFailed: false };
  } catch (error) {
    return { lines: `${subject}: failed: ${errorText(error)}`.split("\n"), hasFailed: true };
  }
}

const counted = (count: number, noun: string) => `${count} ${noun}${count === 1 ? "" : "s"}`;

export async function run(args: string[]): Promise<number> {
  const { values } = parseCall(args, { ...CONFIG_FLAG, connect: { type: "boolean", default: false } });
  const config = loadConfig(values.config);
  await checkFiles(config);
  await createPreview(config, createLog({ level: "off" }));
  const [sources, sinks] = [Object.entries(config.sources), Object.entries(config.sinks)];
  for (const warning of config.warnings) process.stderr.write(`warning: ${printable(warning)}\n`);
  const ruleCount = config.rules.files.reduce((sum, { ruleSet }) => sum + ruleSet.ruleCount, 0);
  const counts = [counted(sources.length, "source"), counted(ruleCount, "rule"), counted(sinks.length, "sink")];
  print(`${config.file ?? "the default configuration"} is valid: ${counts.join(", ")}`);
  if (!values.connect) return 0;

  const trials = [
    ...sources.flatMap(([name, options]) => sourceTrials(name, options, config)),
    ...sinks.map(([name, options]) => sinkTrial(name, options, config)),
  ];
  const reports = await Promise.all(trials.map(report));
  for (const { lines, hasFailed } of reports) {
    // Advice holds no secret, and its SQL must stay whole even where the password is a word such as "cygnet".
    const text = lines.map((line) => `${printable(hasFailed ? config.redact(line) : line)}\n`).join("");
    (hasFailed ? process.stderr : process.stdout).write(text);
  }
  return reports.some(({ hasFailed }) => hasFailed) ? 1 : 0;
}
