import type { Status } from "../admin/status.ts";
import { withGateway } from "./admin-client.ts";
import { CONFIG_FLAG, JSON_FLAG, parseCall, report } from "./command.ts";

export const help = `Usage: cygnet status [--config FILE] [--json]

Shows what has come in, what waits for each sink, and what is stuck and why. If the gateway is not running, it shows
the channel's counts and exits with 1.`;

const COUNTS = ["queued", "parked", "delivered", "dead", "dropped"] as const;

const megabytes = (bytes: number) => `${(bytes / 1e6).toFixed(1)} MB`;

function table(rows: string[][]): string[] {
  const width = (column: number) => Math.max(...rows.map((row) => row[column]?.length ?? 0));
  return rows.map((row) =>
    row
      .map((cell, column) => cell.padEnd(width(column)))
      .join("  ")
      .trimEnd(),
  );
}

function problems({ channel, sources, sinks }: Status): string[] {
  const stuckAt = (eventId: string | undefined) => (eventId ? ` (first event: ${eventId})` : "");
  return [
    ...(channel.blockedBy ? [`not acknowledging: ${channel.blockedBy}`] : []),
    ...(channel.damage?.reports.map(({ time, text }) => `damage found at ${time}: ${text}`) ?? []),
    ...Object.entries(sources).flatMap(([name, { problem }]) => (problem ? [`source ${name}: ${problem}`] : [])),
    ...Object.entries(sinks).flatMap(([name, sink]) => [
      ...(sink.state === "waiting" ? [`sink ${name} waits: ${sink.lastError}${stuckAt(sink.firstEventId)}`] : []),
      ...sink.parkedDestinations.map(
        ({ destination, reason = "not tried yet", firstEventId }) =>
          `sink ${name} has parked ${destination}: ${reason}${stuckAt(firstEventId)}`,
      ),
    ]),
  ];
}

function describe(status: Status): string[] {
  const { channel, sources, sinks } = status;
  const sourceRows = Object.entries(sources).map(([name, { ready, address }]) => [
    name,
    ready ? "ready" : "not ready",
    address,
  ]);
  const sinkRows = Object.entries(sinks).map(([name, sink]) => [
    name,
    sink.state,
    ...COUNTS.map((count) => String(sink[count])),
  ]);
  const sections = [
    [
      `gateway ${status.gatewayId} is ${status.running ? "running" : "not running"}`,
      `accepted ${status.accepted}, filtered ${status.filtered}, refused ${status.refused}, shed ${status.shed}`,
      `channel: ${megabytes(channel.bytes)} of ${megabytes(channel.maxBytes)}, ${channel.deadLetters.unreadable} unreadable messages kept`,
    ],
    sourceRows.length > 0 ? table([["SOURCE", "STATE", "ADDRESS"], ...sourceRows]) : [],
    table([["SINK", "STATE", ...COUNTS.map((count) => count.toUpperCase())], ...sinkRows]),
    problems(status),
  ];
  return sections.flatMap((lines) => (lines.length > 0 ? ["", ...lines] : [])).slice(1);
}

export async function run(args: string[]): Promise<number> {
  const { values } = parseCall(args, { ...CONFIG_FLAG, ...JSON_FLAG });
  const status = await withGateway(values.config, (ask) => ask<Status>("GET", "/v1/status"));
  report(values.json, status, describe(status));
  return status.running ? 0 : 1;
}
