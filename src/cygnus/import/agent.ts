// Translates one Cygnus agent into a configuration.
import { Commented } from "./output.ts";
import { ruleFilesOf } from "./rule-files.ts";
import type { Report, Settings } from "./settings.ts";
import { foldSinks, type ImportedSink, importSink } from "./sinks.ts";
import { type ImportedSource, importSource } from "./sources.ts";

/** Uncompressed, and generous: the channel usually needs a small part of this. */
const BYTES_AN_EVENT = 1000;
const LEAST_CHANNEL_MB = 1000;

interface Flow {
  source: ImportedSource;
  sinks: ImportedSink[];
}

function channelOf(agent: Settings, names: readonly string[]) {
  const capacities = names.map((name) => {
    const channel = agent.child("channels", name);
    const isFile = /file/i.test(channel.required("type") ?? "");
    const capacity = channel.integer("capacity", isFile ? 1_000_000 : 100, 1);
    const megabytes = Math.max(Math.ceil((capacity * BYTES_AN_EVENT) / 1e6), LEAST_CHANNEL_MB);
    channel.note(
      "capacity",
      `changed from ${capacity} events to a share of one channel on disk, of at least ${megabytes}MB`,
    );
    channel.noteIfSet(
      ["checkpointDir", "dataDirs"],
      "not carried over: let Cygnus empty this channel before you stop it",
    );
    channel.noteIfSet(
      ["transactionCapacity", "keep-alive", "byteCapacity"],
      "not carried over: cygnet needs no such limit",
    );
    return { capacity, megabytes };
  });
  const most = (key: "capacity" | "megabytes") => Math.max(0, ...capacities.map((channel) => channel[key]));
  return new Commented(
    `Cygnus's largest channel held ${most("capacity")} events. This one also has to outlast an outage.`,
    {
      path: "data/channel.db",
      maxBytes: `${Math.max(most("megabytes"), LEAST_CHANNEL_MB)}MB`,
    },
  );
}

/** Sinks that share a channel, or whose channels are filled in turn, become one. */
function foldedFlows(sources: readonly ImportedSource[], sinks: readonly ImportedSink[]): Flow[] {
  let groups: string[][] = [];
  for (const storage of sources.flatMap((source) => source.storages)) {
    const touched = groups.filter((group) => group.some((channel) => storage.includes(channel)));
    groups = [...groups.filter((group) => !touched.includes(group)), [...storage, ...touched.flat()]];
  }
  for (const { settings, channel } of sinks) {
    if (!groups.flat().includes(channel)) settings.leaveOut(`no imported source fills its channel "${channel}"`);
  }
  const folded = groups.map((group) => ({
    group,
    sinks: foldSinks(sinks.filter(({ channel }) => group.includes(channel))),
  }));
  return sources.flatMap((source) => {
    const fed = folded.filter(({ group }) => source.storages.flat().some((channel) => group.includes(channel)));
    const flow = { source, sinks: fed.flatMap((entry) => entry.sinks) };
    if (flow.sinks.length === 0) source.settings.leaveOut("none of its sinks is imported, so its port stays closed");
    return flow.sinks.length ? [flow] : [];
  });
}

function rulesOf(flows: readonly Flow[], sinkCount: number, folder: string, report: Report): unknown[] {
  return flows.flatMap(({ source, sinks }) => {
    const sources = [source.name];
    const files = ruleFilesOf(source, sinks, folder, report).map((file) =>
      flows.length > 1 ? { sources, file } : file,
    );
    return sinks.length < sinkCount ? [...files, { sources, to: sinks.map(({ name }) => name) }] : files;
  });
}

function refuseSharedPorts(flows: readonly Flow[], adminPort: number): void {
  flows.forEach(({ source: { options, settings } }, index) => {
    const other = flows
      .slice(0, index)
      .find(({ source }) => source.options.port === options.port && source.options.host === options.host);
    if (other) settings.refuse("port", `the source "${other.source.name}" listens on ${options.port} too`);
    if (options.port === adminPort)
      settings.refuse("port", `${adminPort} is the admin port too: choose another with --admin-port`);
  });
}

/** Undefined if no event could get from a source to a sink. `folder` is where relative file names start. */
export function translateAgent(agent: Settings, report: Report, folder: string, adminPort: number) {
  for (const list of ["sources", "channels", "sinks"]) agent.required(list);
  const channels = agent.names("channels");
  if (report.mistakes.length > 0) return undefined;
  const sources = agent
    .names("sources")
    .flatMap((name) => importSource(name, agent.child("sources", name), channels) ?? []);
  const sinks = agent.names("sinks").flatMap((name) => importSink(name, agent.child("sinks", name), channels) ?? []);
  const channel = channelOf(agent, channels);
  const flows = foldedFlows(sources, sinks);
  refuseSharedPorts(flows, adminPort);
  const kept = [...new Set(flows.flatMap((flow) => flow.sinks))];
  const rules = rulesOf(flows, kept.length, folder, report);
  if (kept.length === 0) return undefined;
  const sinkOptions = ({ options, workers }: ImportedSink) =>
    workers > 1
      ? { ...options, workers: new Commented(`Cygnus shared this work between ${workers} sinks.`, workers) }
      : options;
  return {
    channel,
    admin: new Commented('Cygnus had this port open to everyone. Another "host" needs a "token" or "users".', {
      host: "127.0.0.1",
      port: adminPort,
    }),
    sources: Object.fromEntries(flows.map(({ source }) => [source.name, source.options])),
    rules: rules.length ? rules : undefined,
    sinks: Object.fromEntries(kept.map((sink) => [sink.name, sinkOptions(sink)])),
  };
}
