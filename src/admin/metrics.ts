// Status in Prometheus's text format. Labels hold only names from the configuration and the rules files, and of sites.
import type { SiteStatus } from "../contracts/fleet.ts";
import type { DeviceStatus } from "../contracts/polling.ts";
import { instantToMs } from "../event/time.ts";
import type { Status } from "../gateway/status.ts";

type Point = [labels: Record<string, string>, value: number | undefined];
type Sink = Status["sinks"][string];
type Source = Status["sources"][string];

export const METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8";
const SINK_STATES = ["ok", "waiting", "rejecting", "parked", "rationed", "paused", "removed"];
const MOST_RULES = 1000;

const escaped = (text: string) => text.replace(/[\\"]/g, "\\$&").replaceAll("\n", "\\n");
const seconds = (instant: string | undefined) => (instant === undefined ? undefined : instantToMs(instant) / 1000);

function family(name: string, help: string, points: Point[] | number | undefined): string {
  const lines = (Array.isArray(points) ? points : [[{}, points] as Point]).flatMap(([labels, value]) => {
    const pairs = Object.entries(labels).map(([label, text]) => `${label}="${escaped(text)}"`);
    return value === undefined ? [] : [`cygnet_${name}${pairs.length > 0 ? `{${pairs}}` : ""} ${value}\n`];
  });
  const type = name.endsWith("_total") ? "counter" : "gauge";
  return `# HELP cygnet_${name} ${help}\n# TYPE cygnet_${name} ${type}\n${lines.join("")}`;
}

function siteFamilies(sites: readonly SiteStatus[]): Parameters<typeof family>[] {
  const bySite = (figure: (site: SiteStatus) => number | null | undefined) =>
    sites.map((each): Point => [{ site: each.name, source: each.source }, figure(each) ?? undefined]);
  const isOutdated = ({ rulesHash, wantedRulesHash: wanted }: SiteStatus) => wanted !== null && rulesHash !== wanted;
  return [
    ["site_connected", "1 while the site has a link.", bySite(({ connected }) => Number(connected))],
    ["site_last_seen_timestamp_seconds", "When it last sent.", bySite((each) => seconds(each.lastSeenAt ?? undefined))],
    ["site_queued_events", "Its backlog, as it last reported.", bySite(({ queued }) => queued)],
    ["site_oldest_event_age_seconds", "Of the oldest event in that.", bySite(({ oldestSeconds }) => oldestSeconds)],
    ["site_until_full_seconds", "Its estimate, while a backlog grows.", bySite((each) => each.secondsUntilFull)],
    ["site_month_bytes", "What its link has used this month.", bySite(({ monthBytes }) => monthBytes)],
    ["site_troubles", "Its troubles, up to 20.", bySite(({ troubles }) => troubles.length)],
    ["site_alarms", "Its raised alarms, up to 20.", bySite(({ alarms }) => alarms.length)],
    ["site_rules_outdated", "1 while it lacks the hub's rules for it.", bySite((each) => Number(isOutdated(each)))],
  ];
}

export function metricsOf(status: Status, sites: readonly SiteStatus[] = []): string {
  const { channel, version, gatewayId } = status;
  const bySource = (figure: (source: Source) => number | undefined) =>
    Object.entries(status.sources).map(([source, each]): Point => [{ source }, figure(each)]);
  const byDevice = (figure: (device: DeviceStatus) => number | undefined) =>
    Object.entries(status.sources).flatMap(([source, { devices = {} }]) =>
      Object.entries(devices).map(([device, each]): Point => [{ source, device }, figure(each)]),
    );
  const bySink = (figure: (sink: Sink) => number | undefined) =>
    Object.entries(status.sinks).map(([sink, each]): Point => [{ sink }, figure(each)]);
  const states = Object.entries(status.sinks).flatMap(([sink, each]) =>
    SINK_STATES.map((state): Point => [{ sink, state }, Number(each.state === state)]),
  );
  const outcomes = (["delivered", "expired", "refused"] as const).map(
    (state): Point => [{ state }, status.commands?.[state]],
  );
  const hits = Object.entries(status.ruleHits).map(([rule, count]): Point => [{ rule }, count]);
  const byAlarm = (figure: "active" | "raised" | "failed") =>
    Object.entries(status.processing.alarms).map(([alarm, each]): Point => [{ alarm }, each[figure]]);
  const families: Parameters<typeof family>[] = [
    ["info", "Always 1.", [[{ version, gateway: gatewayId }, 1]]],
    ["uptime_seconds", "Since the gateway started.", status.uptimeSeconds],
    ["resident_memory_bytes", "The memory that the process holds.", process.memoryUsage.rss()],
    ["clock_set", "1 once the gateway knows the time.", Number(status.clock.state === "set")],
    ["clock_corrected_total", "Deliveries whose times were corrected for a wrong clock.", status.clock.corrected],
    ["clock_uncorrected_total", "Deliveries with the times of a wrong clock.", status.clock.uncorrected],
    ["events_accepted_total", "Events that were read and acknowledged.", status.accepted],
    ["events_filtered_total", "Accepted events that the rules sent to no sink.", status.filtered],
    ["messages_refused_total", "Messages that could not be read or were turned away.", status.refused],
    ["messages_shed_total", "QoS 0 messages lost while nothing could be stored.", status.shed],
    ["channel_blocked", "1 while nothing is acknowledged.", Number(channel.state === "blocked")],
    ["channel_bytes", "The size of the channel on disk.", channel.bytes],
    ["channel_max_bytes", "Its configured limit.", channel.maxBytes],
    ["channel_free_bytes", "The room left for new events.", channel.freeBytes],
    ["channel_until_full_seconds", "An estimate, while a backlog grows.", channel.secondsUntilFull],
    ["channel_unreadable_messages", "Unreadable messages kept as dead letters.", channel.deadLetters.unreadable],
    ["channel_discarded_messages_total", "Those that were purged or pushed out.", channel.deadLetters.discarded],
    ["channel_damaged_events_total", "Events lost to damage on disk.", channel.damage?.events ?? 0],
    ["source_ready", "1 while the source can take messages.", bySource(({ ready }) => Number(ready))],
    ["source_messages_total", "Messages read since the start.", bySource(({ messages }) => messages)],
    [
      "source_timed_by_arrival_total",
      "Events that took the time of arrival, since the start.",
      bySource(({ timedByArrival }) => timedByArrival),
    ],
    ["source_refused_total", "Messages refused since the start.", bySource(({ refused }) => refused)],
    ["source_last_message_timestamp_seconds", "When the last came.", bySource((each) => seconds(each.lastMessageAt))],
    ["device_up", "1 while a polled device gives all its points.", byDevice(({ state }) => Number(state === "ok"))],
    ["device_polls_total", "Polls made since the source started.", byDevice(({ polls }) => polls)],
    ["device_polls_failed_total", "Those that gave nothing.", byDevice(({ failed }) => failed)],
    ["device_polls_skipped_total", "Polls left out while the last was under way.", byDevice(({ skipped }) => skipped)],
    ["device_polls_shed_total", "Polls left out while nothing could be stored.", byDevice(({ shed }) => shed)],
    ["device_last_read_timestamp_seconds", "When it last answered.", byDevice((each) => seconds(each.lastReadAt))],
    ["source_looped_total", "Own events that a sink sent back, since the start.", bySource(({ looped }) => looped)],
    ["broker_clients", "Connections to an MQTT listener.", bySource(({ broker }) => broker?.clients)],
    ["broker_sessions", "Its persistent sessions.", bySource(({ broker }) => broker?.sessions)],
    ["broker_retained_messages", "Its retained messages.", bySource(({ broker }) => broker?.retained)],
    [
      "broker_waiting_messages",
      "Messages that wait, once for each subscriber.",
      bySource(({ broker }) => broker?.waiting),
    ],
    [
      "broker_discarded_total",
      "Those discarded over a limit since the start.",
      bySource(({ broker }) => broker?.discarded),
    ],
    ["broker_stored_bytes", "What it keeps in the channel.", bySource(({ broker }) => broker?.storedBytes)],
    ["commands_queued", "Commands that wait for their device.", status.commands?.queued],
    ["commands_total", "Commands by their outcome, since the start.", outcomes],
    ["rule_hits_total", "Events that the rule applied to since the start.", hits.slice(0, MOST_RULES)],
    ["compute_failures_total", "Computed values whose attributes did not suit.", status.processing.compute.failed],
    ["alarms_active", "Entities for which the alarm is raised.", byAlarm("active")],
    ["alarms_raised_total", "Times that it was raised.", byAlarm("raised")],
    ["alarm_failures_total", "Its expressions that an event's attributes did not suit.", byAlarm("failed")],
    ["sink_state", "1 for the state that the sink is in.", states],
    ["sink_accepted_total", "Events that were routed to the sink.", bySink(({ accepted }) => accepted)],
    ["sink_delivered_total", "Events that its store confirmed.", bySink(({ delivered }) => delivered)],
    ["sink_dropped_total", "Events that were discarded or purged.", bySink(({ dropped }) => dropped)],
    ["sink_queued_events", "Events that wait their turn.", bySink(({ queued }) => queued)],
    ["sink_parked_events", "Events that wait for a failing destination.", bySink(({ parked }) => parked)],
    ["sink_dead_events", "Rejected events kept as dead letters.", bySink(({ dead }) => dead)],
    ["sink_oldest_event_age_seconds", "Of the oldest waiting event.", bySink((each) => each.oldestSeconds ?? 0)],
    ["sink_superseded_total", "Events left out because the store had newer values.", bySink((each) => each.superseded)],
    ["sink_sent_bytes_total", "Bytes sent to the store, TLS included.", bySink(({ link }) => link?.sentBytes)],
    ["sink_received_bytes_total", "Bytes received from it.", bySink(({ link }) => link?.receivedBytes)],
    ["sink_month_bytes", "Both ways this month, with TCP/IP headers.", bySink(({ link }) => link?.monthBytes)],
    [
      "sink_month_forecast_bytes",
      "The same at the month's end, at this rate.",
      bySink(({ link }) => link?.forecastBytes),
    ],
    ["sink_month_budget_bytes", "The sink's budget.", bySink(({ link }) => link?.budgetBytes)],
    ["sink_drain_seconds", "An estimate, unless the backlog stays or grows.", bySink((each) => each.secondsToDrain)],
  ];
  if (sites.length > 0) families.push(...siteFamilies(sites));
  return families.map((each) => family(...each)).join("");
}
