import { dirname } from "node:path";
import { readNamedFile } from "../../base/document/document.ts";
import { quotedList } from "../../base/document/nearest.ts";
import { UsageError } from "../../base/errors.ts";
import type { Environment } from "../../config/variables.ts";
import { translateAgent } from "./agent.ts";
import { DockerImage } from "./docker.ts";
import { logLevelOf } from "./log-levels.ts";
import { Commented, withComments } from "./output.ts";
import { type Property, parseProperties } from "./properties.ts";
import { Report, Settings } from "./settings.ts";

export interface ImportRequest {
  file: string | undefined;
  env: Environment;
  agentName: string | undefined;
  adminPort: string | undefined;
}

export interface Imported {
  /** Undefined when nothing could be carried over. */
  configuration: string | undefined;
  notes: string[];
}

const USUAL_AGENT = "cygnus-ngsi";

function chooseAgent(
  properties: ReadonlyMap<string, Property>,
  file: string | undefined,
  wanted: string | undefined,
): string {
  const agents = [
    ...new Set([...properties.keys()].flatMap((key) => /^([^.]+)\.(?:sources|sinks|channels)$/.exec(key)?.[1] ?? [])),
  ];
  const [only = USUAL_AGENT] = agents;
  if (wanted === undefined && agents.length <= 1) return only;
  if (agents.length === 0 || agents.includes(wanted ?? USUAL_AGENT)) return wanted ?? USUAL_AGENT;
  throw new UsageError(`${file}: its agents are ${quotedList(agents)}: choose one with --name`);
}

function readPort(text: string): number {
  if (/^\d{1,5}$/.test(text) && Number(text) <= 65535) return Number(text);
  throw new UsageError(`expected a port number for the admin port, found "${text}"`);
}

/** Only keys are named, since a value may be a secret. */
function leftovers(properties: ReadonlyMap<string, Property>, agent: string, report: Report): string[] {
  return [...properties].flatMap(([key, { value, place, overrides }]) => {
    const replaced = overrides ? [`${overrides}: ${key}: not carried over: ${place} sets it again`] : [];
    if (report.readKeys.has(key)) return replaced;
    if (!key.startsWith(`${agent}.`)) {
      const name = /^[\w-]+\.(sources|sinks|channels|sinkgroups)\b/.test(key) ? `${key}: ` : "";
      return [
        `${place}: ${name}not carried over: this line is no setting of the agent "${agent}", so Cygnus ignored it too`,
      ];
    }
    const component = key.split(".").slice(0, 3).join(".");
    const isListed = report.readKeys.has(`${component}.type`) || !/\.(sources|sinks|channels)\./.test(component);
    const cause = isListed ? "cygnet has no counterpart" : "its component is not listed, so Cygnus ignored it too";
    return value === "" ? [] : [`${place}: ${key}: not carried over: ${cause}`];
  });
}

/** Throws a UsageError, with the line of each mistake, for settings that Cygnus could not have worked with. */
export function importCygnus({ file: given, env, agentName, adminPort }: ImportRequest): Imported {
  const image = new DockerImage(env);
  const file =
    given ?? (image.read("SKIP_CONF_GENERATION")?.toLowerCase() === "true" ? image.read("CONF_FILE") : undefined);
  const properties = file === undefined ? new Map<string, Property>() : parseProperties(file, readNamedFile(file));
  const agent = chooseAgent(properties, file, agentName ?? image.read("AGENT_NAME"));
  image.addTo(properties, agent);
  if (file === undefined && properties.size === 0) {
    throw new UsageError("nothing to import: name an agent.conf, or set variables such as CYGNUS_MYSQL_HOST");
  }

  const report = new Report();
  const port = readPort(adminPort ?? image.read("API_PORT") ?? "5080");
  const settings = new Settings(properties, report, `${agent}.`, `${file}:1`);
  const translated = translateAgent(settings, report, dirname(file ?? "."), port);
  if (report.mistakes.length) throw new UsageError([...new Set(report.mistakes)].join("\n"));

  const level = logLevelOf(env.CYGNUS_LOG_LEVEL ?? "") && logLevelOf(image.read("LOG_LEVEL") ?? "");
  const notes = [
    ...(agent.endsWith("-ld")
      ? [`${agent}: CHANGED: cygnet writes the tables of cygnus-ngsi, and not those of cygnus-ngsi-ld`]
      : []),
    `the admin port: changed to 127.0.0.1:${port}, where Cygnus listened on every address`,
    ...report.notes,
    ...leftovers(properties, agent, report),
    ...image.unreadVariables.map(
      (name) => `${name}: not carried over: it has no counterpart, or its sink is not switched on`,
    ),
  ];
  const heading = `Imported from the Cygnus agent "${agent}". Try it with: cygnet check --config FILE --connect`;
  const configuration = translated && withComments(new Commented(heading, { log: level && { level }, ...translated }));
  return { configuration, notes: [...new Set(notes)] };
}
