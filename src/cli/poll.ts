import { systemClock } from "../base/clock.ts";
import { suggestion } from "../base/document/nearest.ts";
import { errorText, UsageError } from "../base/errors.ts";
import { printable } from "../base/log.ts";
import { wholeNumber } from "../base/options.ts";
import { type Config, loadConfig } from "../config/load.ts";
import { inputsOf, type SourceOptions, sourceDescriptor } from "../config/sources.ts";
import type { Findings, PolledDevice, Poller } from "../contracts/polling.ts";
import { identityOf, type Reading } from "../event/event.ts";
import { publicAttribute, stringifyJson } from "../event/json.ts";
import { createDecoder } from "../formats/decoder.ts";
import { CONFIG_FLAG, flagValue, JSON_FLAG, parseCall, print, TEXT_FLAG } from "./command.ts";
import { table } from "./table.ts";

export const help = `Usage: cygnet poll [--config FILE] [--json] SOURCE [--register TABLE:ADDRESS [--unit N] | --browse [NODE]]

Reads each device of a modbus, opcua or http-poll source once, and prints the values as they are before the rules.
It stores nothing, and needs no running gateway.

  --register TABLE:ADDRESS   Modbus: shows what is there in every type and byte order, as in holding:100
  --unit N                   the unit to ask; by default that of the first device
  --browse [NODE]            OPC UA: lists the server's nodes with their values, or those below NODE
  --json                     prints a line of JSON for each reading, or for each row of a table

Exits with 1 if a device or a point could not be read.`;

const FLAGS = {
  ...CONFIG_FLAG,
  ...JSON_FLAG,
  register: TEXT_FLAG,
  unit: TEXT_FLAG,
  browse: { type: "boolean" },
} as const;

async function openPoller({ sources, baseFolder }: Config, name: string) {
  const polled = Object.entries(sources).filter(([, options]) => sourceDescriptor(options).openPoller);
  const options = polled.find(([each]) => each === name)?.[1];
  const poller = options && (await sourceDescriptor(options).openPoller?.(options, { baseFolder }));
  if (poller) return { options, poller };
  if (polled.length === 0) throw new UsageError("the configuration has no source that polls");
  const names = polled.map(([each]) => each);
  throw new UsageError(`there is no source "${name}" that polls: ${suggestion(name, names, "sources that do")}`);
}

async function readOnce(device: PolledDevice, options: SourceOptions) {
  try {
    const { message, readings = [], problem } = await device.read();
    if (!message) return { device, readings, problem };
    const decoder = await createDecoder(inputsOf(options), message.kind, new Map());
    return { device, readings: decoder.decode(message, { receivedAtMs: systemClock.wallMs() }).readings, problem };
  } catch (error) {
    return { device, readings: [], problem: errorText(error) };
  }
}

function printReading(reading: Reading, json: boolean): void {
  const attrs = reading.attrs.map((attribute) => [attribute.name, publicAttribute(attribute)] as const);
  const { entityId, entityType, time } = reading;
  const lines = attrs.map(([name, { value, ...details }]) => {
    const more = stringifyJson(details);
    return `  ${name} = ${stringifyJson(value)}${more === "{}" ? "" : `  ${more}`}`;
  });
  const heading = `"${entityId}" of type "${entityType}"${time ? ` at ${time}` : ""}`;
  if (json) print(stringifyJson({ ...identityOf(reading), time, attrs: Object.fromEntries(attrs) }));
  else print([heading, ...lines].map(printable).join("\n"));
}

async function printDevices(poller: Poller, options: SourceOptions, config: Config, json: boolean): Promise<number> {
  let status = 0;
  // All start at once, as at a tick, and each is printed as soon as those before it have been.
  for (const outcome of poller.devices.map((device) => readOnce(device, options))) {
    const { device, readings, problem } = await outcome;
    for (const reading of readings) printReading(reading, json);
    if (!problem) continue;
    process.stderr.write(`${printable(config.redact(`${device.name}: ${problem}`))}\n`);
    status = 1;
  }
  return status;
}

const LONGEST_CELL = 120;

function printFindings(rows: Findings, json: boolean): number {
  const headings = [...new Set(rows.flatMap(Object.keys))];
  const cells = (row: Findings[number]) =>
    headings.map((heading) => {
      const cell = heading in row ? row[heading] : "";
      const text = printable(typeof cell === "string" ? cell : stringifyJson(cell));
      return heading === "value" && text.length > LONGEST_CELL ? `${text.slice(0, LONGEST_CELL)}…` : text;
    });
  const upper = headings.map((heading) => heading.toUpperCase());
  for (const line of json ? rows.map(stringifyJson) : table(upper, rows.map(cells))) print(line);
  return 0;
}

export async function run(args: string[]): Promise<number> {
  const { values, positionals } = parseCall(args, FLAGS, ["SOURCE", "[NODE]"]);
  const { register, browse, json } = values;
  const [name = "", node] = positionals;
  if (node !== undefined && !browse) throw new UsageError(`unexpected argument "${node}"\n  Add --help for the usage`);
  if (values.unit !== undefined && register === undefined) throw new UsageError("--unit goes with --register");
  const unit = values.unit === undefined ? undefined : flagValue("unit", values.unit, wholeNumber(0, 255));
  const config = loadConfig(values.config);
  const { options, poller } = await openPoller(config, name);
  try {
    if (register === undefined && !browse) return await printDevices(poller, options, config, json);
    const findings = register === undefined ? poller.browse?.(node) : poller.showRegister?.(register, unit);
    if (findings) return printFindings(await findings, json);
    throw new UsageError(`a source of type ${options.type} has no ${register === undefined ? "nodes" : "registers"}`);
  } finally {
    await poller.close();
  }
}
