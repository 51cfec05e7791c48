import { systemClock } from "../base/clock.ts";
import { replicaText } from "../base/replica.ts";
import { VERSION } from "../base/version.ts";
import { databaseBytes } from "../channel/disk.ts";
import { overflowOf } from "../channel/dropping.ts";
import { usageOf } from "../channel/usage.ts";
import { isLocalSink, sinkDescriptor } from "../config/sinks.ts";
import type { SiteStatus } from "../contracts/fleet.ts";
import type { DeviceStatus } from "../contracts/polling.ts";
import { linkStatus, noUsage } from "../delivery/link-usage.ts";
import { pausedSinks } from "../delivery/pauses.ts";
import type { SinkStatus } from "../delivery/status.ts";
import { instantFromMs, instantToMs } from "../event/time.ts";
import type { Drain } from "./drain.ts";
import { Fleets } from "./fleets.ts";
import { type Backlog, RATE_SECONDS, secondsToDrain, secondsUntilFull } from "./forecast.ts";
import type { HubRules } from "./hub-rules.ts";
import type { GatewayParts } from "./parts.ts";
import type { Reloader } from "./reload/reloader.ts";
import type { Sample } from "./watching/history.ts";

type SinkState = Omit<SinkStatus, "state"> & { state: SinkStatus["state"] | "stopped" | "removed" };

/** How long past its batch's time-out an event may wait before its sink counts as behind. */
const SLACK_SECONDS = 3;

function rate({ core }: GatewayParts, figure: (sample: Sample) => number | undefined): number {
  const perSecond = core.history.perSecond((sample) => figure(sample) ?? 0, RATE_SECONDS);
  return Math.max(0, Math.round(100 * perSecond) / 100);
}

function redacted(devices: Record<string, DeviceStatus>, redact: (text: string) => string) {
  const hide = (each: DeviceStatus): DeviceStatus => ({ ...each, problem: each.problem && redact(each.problem) });
  return Object.fromEntries(Object.entries(devices).map(([name, each]) => [name, hide(each)]));
}

function sourceStatuses(gateway: GatewayParts) {
  const { config, activity } = gateway.core;
  return [...gateway.sources.current].map(([name, source]) => {
    const { ready, address, problem, devices, broker } = source.status();
    const loop = gateway.core.loops.status(name);
    const { messages, refused, timedByArrival, lastMessageMs, lastRefusal } = activity.of(name);
    const status = {
      type: config.sources[name]?.type,
      ready,
      address: config.redact(address),
      problem: problem ? config.redact(problem) : loop.problem,
      looped: loop.looped,
      broker,
      devices: devices && redacted(devices, config.redact),
      messages,
      messagesPerSecond: rate(gateway, (sample) => sample.messages.get(name)),
      lastMessageAt: lastMessageMs === undefined ? undefined : instantFromMs(lastMessageMs),
      timedByArrival,
      refused,
      lastRefusal: lastRefusal && {
        time: instantFromMs(lastRefusal.timeMs),
        reason: config.redact(lastRefusal.reason),
      },
    };
    return [name, status] as const;
  });
}

function sinkStatus(gateway: GatewayParts, name: string, oldest: string | undefined, isPaused: boolean) {
  const { config, channel, history } = gateway.core;
  const options = Object.hasOwn(config.sinks, name) ? config.sinks[name] : undefined;
  const idle: SinkState = { state: !options ? "removed" : isPaused ? "paused" : "stopped", parkedDestinations: [] };
  const delivery: SinkState = gateway.sinks.current.get(name)?.status() ?? idle;
  const counts = channel.counts(name);
  const waiting = counts.queued + counts.parked;
  const oldestSeconds =
    waiting > 0 && oldest ? Math.max(0, Math.floor((systemClock.wallMs() - instantToMs(oldest)) / 1000)) : undefined;
  const isLate = (oldestSeconds ?? 0) > (options?.batch.timeout ?? 0) / 1000 + SLACK_SECONDS;
  const isStalled = !["ok", "parked", "rejecting"].includes(delivery.state);
  const backlog: Backlog = { sink: name, waiting, isStalled, isBehind: delivery.state !== "ok" || isLate };
  const usage = gateway.sinks.current.get(name)?.usage ?? usageOf(channel.ledger, name) ?? noUsage();
  const status = {
    type: options?.type,
    ...delivery,
    ...counts,
    whenFull: options?.whenFull ?? config.channel.whenFull,
    droppedUnseen: Math.min(counts.dropped, overflowOf(channel.ledger, name)) || undefined,
    superseded: options && sinkDescriptor(options).lastWriteWins?.(options) ? usage.superseded : undefined,
    link: options && !isLocalSink(options) ? linkStatus(usage, options, systemClock.wallMs()) : undefined,
    deliveredPerSecond: rate(gateway, (sample) => sample.sinks.get(name)?.delivered),
    oldestSeconds,
    secondsToDrain: secondsToDrain(history, backlog),
  };
  return { backlog, status };
}

function ruleHits({ core: { config, activity } }: GatewayParts): Record<string, number> {
  const unused = config.rules.files.flatMap(({ ruleSet }) => ruleSet.ruleNames ?? []).map((name) => [name, 0]);
  return Object.fromEntries([...unused, ...activity.ruleHits]);
}

function sitesOf(sites: readonly SiteStatus[]) {
  if (sites.length === 0) return undefined;
  const offline = sites.filter(({ connected }) => !connected).length;
  const troubled = sites.filter(({ connected, troubles, alarms }) => connected && troubles.length + alarms.length > 0);
  return { total: sites.length, offline, troubled: troubled.length };
}

export async function statusOf(
  gateway: GatewayParts & { startedAtMs: number; reloader: Reloader; hubRules: HubRules; drain: Drain },
) {
  const running = gateway.sinks.current.size > 0;
  const outlook = await gateway.core.backlogCache.outlook();
  const paused = running ? undefined : await pausedSinks(gateway.core.channel);
  const { config, channel, committer, history } = gateway.core;
  const { accepted, filtered, refused, shed, letters, damage } = channel.ledger;
  const sinks = gateway.sinks
    .names()
    .map((name) => sinkStatus(gateway, name, outlook?.oldest.get(name), paused?.has(name) ?? false));
  const { activeAlarms: alarms, ...processing } = gateway.core.processing.status();
  const backlogs = sinks.map(({ backlog }) => backlog);
  return {
    version: VERSION,
    gatewayId: config.gatewayId,
    replica: config.replica.count > 1 ? replicaText(config.replica) : undefined,
    running,
    time: instantFromMs(systemClock.wallMs()),
    uptimeSeconds: running ? Math.floor((systemClock.monotonicMs() - gateway.startedAtMs) / 1000) : 0,
    accepted,
    acceptedPerSecond: rate(gateway, (sample) => sample.accepted),
    filtered,
    refused: refused + committer.uncommitted.refused,
    shed: shed + committer.uncommitted.shed,
    channel: {
      state: channel.blockedBy === undefined ? "ok" : "blocked",
      blockedBy: channel.blockedBy,
      bytes: databaseBytes(config.channel.path),
      maxBytes: config.channel.maxBytes,
      backlogBytes: outlook?.backlogBytes,
      freeBytes: outlook && Math.floor(outlook.freeBytes),
      secondsUntilFull: channel.blockedBy ? 0 : outlook && secondsUntilFull(history, backlogs, outlook),
      deadLetters: letters,
      damage: damage.reports.length > 0 ? damage : undefined,
    },
    clock: gateway.core.ownClock.status(),
    sources: Object.fromEntries(sourceStatuses(gateway)),
    commands: gateway.core.commands.status(),
    reload: gateway.reloader.status(),
    hubRules: gateway.hubRules.status(),
    drain: gateway.drain.status(),
    ruleHits: ruleHits(gateway),
    alarms,
    sites: sitesOf(await new Fleets(gateway).list()),
    processing,
    sinks: Object.fromEntries(sinks.map(({ backlog, status }) => [backlog.sink, status])),
  };
}

export type Status = Awaited<ReturnType<typeof statusOf>>;
