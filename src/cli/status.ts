import { troublesOf } from "../admin/console/troubles.ts";
import {
  ago,
  amount,
  counted,
  deadLetterCount,
  drainText,
  fullText,
  perSecond,
  size,
  span,
} from "../admin/console/wording.ts";
import { sleep, systemClock } from "../base/clock.ts";
import { errorText } from "../base/errors.ts";
import { printable } from "../base/log.ts";
import type { Status } from "../gateway/status.ts";
import { runningGateway, withGateway } from "./admin-client.ts";
import { CONFIG_FLAG, JSON_FLAG, parseCall, report } from "./command.ts";
import { printAll } from "./listing.ts";
import { table } from "./table.ts";

export const help = `Usage: cygnet status [--config FILE] [--json] [--watch]

Shows what has come in, what waits for each sink, and what is stuck and why. If the gateway is not running, it shows
the channel's counts and exits with 1.

  --watch    shows it afresh each second until Ctrl-C, also over a restart; with --json, a line each time

Example: cygnet status --watch`;

const COUNTS = ["queued", "parked", "delivered", "dead", "dropped"] as const;
const MOST_RULES_SHOWN = 15;
const MOST_DEVICES_SHOWN = 20;
const MOST_ALARMS_SHOWN = 20;
const WATCH_INTERVAL_MS = 1000;
const CLEAR_SCREEN = "\x1b[H\x1b[2J";

function sourceTable({ sources, time }: Status): string[] {
  const rows = Object.entries(sources).map(([name, source]) => [
    name,
    source.ready ? "ready" : "not ready",
    perSecond(source.messagesPerSecond),
    ago(source.lastMessageAt, time),
    amount(source.refused),
    source.address,
  ]);
  return table(["SOURCE", "STATE", ">RATE", "LAST MESSAGE", ">REFUSED", "ADDRESS"], rows);
}

/** Those that need attention come first. */
function deviceTable({ sources, time }: Status): string[] {
  const all = Object.entries(sources)
    .flatMap(([source, { devices = {} }]) => Object.entries(devices).map(([name, each]) => ({ source, name, ...each })))
    .sort((a, b) => Number(a.state === "ok") - Number(b.state === "ok"));
  const rows = all
    .slice(0, MOST_DEVICES_SHOWN)
    .map(({ source, name, state, lastReadAt, polls, failed, skipped, shed }) => [
      `${source}/${name}`,
      state,
      ago(lastReadAt, time),
      ...[polls, failed, skipped, shed].map(amount),
    ]);
  const more = all.length > rows.length ? [`and ${all.length - rows.length} more, which --json lists`] : [];
  return [...table(["POLLED DEVICE", "STATE", "LAST READ", ">POLLS", ">FAILED", ">SKIPPED", ">SHED"], rows), ...more];
}

function sinkTable({ sinks }: Status): string[] {
  const rows = Object.entries(sinks).map(([name, sink]) => [
    name,
    sink.state,
    perSecond(sink.deliveredPerSecond),
    ...COUNTS.map((count) => amount(sink[count])),
    sink.oldestSeconds === undefined ? "-" : span(sink.oldestSeconds),
    drainText(sink),
  ]);
  const counts = COUNTS.map((count) => `>${count.toUpperCase()}`);
  return table(["SINK", "STATE", ">RATE", ...counts, ">OLDEST", "BACKLOG"], rows);
}

function linkTable({ sinks }: Status): string[] {
  const rows = Object.entries(sinks).flatMap(([name, { link }]) => {
    if (!link) return [];
    const figures = [link.sentBytes, link.receivedBytes, link.monthBytes, link.forecastBytes, link.budgetBytes];
    return [[name, ...figures.map((bytes) => (bytes === undefined ? "-" : size(bytes)))]];
  });
  return table(["LINK", ">SENT", ">RECEIVED", ">THIS MONTH", ">FORECAST", ">BUDGET"], rows);
}

function ruleTable({ ruleHits, running }: Status): string[] {
  const hits = running ? Object.entries(ruleHits).sort(([, a], [, b]) => b - a) : [];
  const rows = hits.slice(0, MOST_RULES_SHOWN).map(([name, count]) => [name, amount(count)]);
  const more = hits.length > rows.length ? [`and ${hits.length - rows.length} more, which --json lists`] : [];
  return [...table(["RULE", ">HITS"], rows), ...more];
}

function alarmTable({ alarms, processing, time }: Status): string[] {
  const rows = alarms
    .slice(-MOST_ALARMS_SHOWN)
    .map((each) => [each.alarm, each.entityId, each.deviceType, each.origin ?? "", ago(each.since, time)]);
  const count = Object.values(processing.alarms).reduce((sum, { active }) => sum + active, 0);
  const more = count > rows.length ? [`and ${amount(count - rows.length)} more`] : [];
  return [...table(["ACTIVE ALARM", "DEVICE", "TYPE", "ORIGIN", "RAISED"], rows), ...more];
}

function describe(status: Status): string[] {
  const { channel, running, accepted, filtered, refused, shed } = status;
  const letters = deadLetterCount(status);
  const sections = [
    [
      `gateway ${status.gatewayId} is ${running ? `running, for ${span(status.uptimeSeconds)}` : "not running"}`,
      ...(status.replica ? [`it is replica ${status.replica}`] : []),
      ...(status.drain
        ? [`it is ${status.drain.state === "drained" ? "drained" : "being drained"}, and takes nothing in`]
        : []),
      `accepted ${amount(accepted)} (${perSecond(status.acceptedPerSecond)}), filtered ${amount(filtered)}, ` +
        `refused ${amount(refused)}, shed ${amount(shed)}`,
      `channel: ${size(channel.bytes)} of ${size(channel.maxBytes)}, ${fullText(status)}`,
    ],
    sourceTable(status),
    deviceTable(status),
    sinkTable(status),
    alarmTable(status),
    linkTable(status),
    ruleTable(status),
    [
      ...troublesOf(status).flatMap(({ text, advice }) => (advice ? [text, `  ${advice}`] : [text])),
      ...(letters > 0 ? [`${counted(letters, "dead letter")}: see "cygnet dead-letters list"`] : []),
    ],
  ];
  return sections.flatMap((lines) => (lines.length > 0 ? ["", ...lines] : [])).slice(1);
}

async function watch(configPath: string | undefined, json: boolean): Promise<number> {
  const ask = runningGateway(configPath);
  for (;;) {
    const lines = await ask<Status>("GET", "/v1/status").then(
      (status) => (json ? [JSON.stringify(status)] : describe(status)),
      (error: unknown) => [json ? JSON.stringify({ running: false, error: errorText(error) }) : errorText(error)],
    );
    const text = lines.map(printable).join("\n");
    if (!(await printAll([json ? text : process.stdout.isTTY ? CLEAR_SCREEN + text : `${text}\n`]))) return 0;
    await sleep(systemClock, WATCH_INTERVAL_MS);
  }
}

export async function run(args: string[]): Promise<number> {
  const { values } = parseCall(args, { ...CONFIG_FLAG, ...JSON_FLAG, watch: { type: "boolean", short: "w" } });
  if (values.watch) return await watch(values.config, values.json);
  const status = await withGateway(values.config, (ask) => ask<Status>("GET", "/v1/status"));
  report(values.json, status, describe(status));
  return status.running ? 0 : 1;
}
