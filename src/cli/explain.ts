import { readFileSync } from "node:fs";
import { buffer } from "node:stream/consumers";
import { type Explanation, explainMessage, unconnectedSinks } from "../admin/explaining.ts";
import { fileProblem } from "../base/document/document.ts";
import { UsageError } from "../base/errors.ts";
import { printable } from "../base/log.ts";
import { loadConfig } from "../config/load.ts";
import { stringifyJson } from "../event/json.ts";
import type { Message } from "../event/message.ts";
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
  --json             prints a line an event: {event, timeSource, rules, destinations}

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

function describe({
  event,
  timeSource,
  rules,
  urgent,
  destinations,
  deadLetters = {},
  processing,
  alarms,
  problems = [],
}: Explanation): string[] {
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
    `  time: ${event.time}, from ${timeSource}`,
    "  attributes:",
    ...attributes,
    `  rules: ${rules.join(", ") || "none"}`,
    ...(urgent ? ["  urgent: it goes ahead of any backlog"] : []),
    ...(processing ? [`  when running, also: ${processing.join(", ")}`] : []),
    ...(alarms ? [`  would raise: ${alarms.join(", ")}`] : []),
    ...problems.map((problem) => `  warning: ${problem}`),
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
  const { explanations, command } = await explainMessage(
    config,
    await unconnectedSinks(config),
    message,
    values.source,
  );
  for (const explanation of explanations) {
    print(values.json ? stringifyJson(explanation) : describe(explanation).map(printable).join("\n"));
  }
  if (command) print(values.json ? stringifyJson({ command }) : printable(`a command on "${command.topic}"`));
  else if (explanations.length === 0) process.stderr.write("the message is accepted, and has nothing to store\n");
  const [reason] = explanations.flatMap(({ deadLetters = {} }) => Object.values(deadLetters));
  if (reason !== undefined) throw new Error(`an event would become a dead letter: ${printable(reason)}`);
  return 0;
}
