// Sends the status upstream as an event, so that a store shows which gateways are well and which fell silent.

import { systemClock } from "../base/clock.ts";
import { errorText } from "../base/errors.ts";
import { noTotals } from "../channel/ledger.ts";
import { NotAccepting } from "../contracts/source.ts";
import { type Attribute, isSameKind, type Reading } from "../event/event.ts";
import type { GatewayParts } from "./parts.ts";
import type { Status } from "./status.ts";

/** What a rule's `when.source` sees. */
const SOURCE = "heartbeat";
const BYTES = 2000;

/** Sums over the sinks, so that a table keeps its columns whatever the sinks are called. */
function attributesOf(status: Status): Attribute[] {
  const { version, uptimeSeconds, accepted, filtered, refused, shed, channel } = status;
  const sinks = Object.entries(status.sinks);
  const sum = (count: "queued" | "parked" | "delivered" | "dead" | "dropped") =>
    sinks.reduce((total, [, sink]) => total + sink[count], 0);
  const problems = [
    ...Object.entries(status.sources).flatMap(([name, { ready }]) => (ready ? [] : [`source ${name}: not ready`])),
    ...sinks.flatMap(([name, { state }]) => (state === "ok" || state === "removed" ? [] : [`sink ${name}: ${state}`])),
    ...(status.reload?.error ? ["a reload was refused"] : []),
  ];
  return Object.entries({
    version,
    uptimeSeconds,
    healthy: problems.length === 0,
    problems: problems.join("; "),
    accepted,
    filtered,
    refused,
    shed,
    queued: sum("queued"),
    parked: sum("parked"),
    delivered: sum("delivered"),
    dead: sum("dead"),
    dropped: sum("dropped"),
    oldestSeconds: Math.max(0, ...sinks.map(([, sink]) => sink.oldestSeconds ?? 0)),
    channelBytes: channel.bytes,
    secondsUntilFull: channel.secondsUntilFull ?? null,
  }).map(([name, value]) => ({ name, value }));
}

export class Heartbeat {
  private lastDueMs = Number.NEGATIVE_INFINITY;

  constructor(
    private readonly gateway: GatewayParts,
    private readonly status: () => Promise<Status>,
  ) {}

  /** Called from the gateway's round of upkeep. A beat that meets a full channel is left out. */
  tick(): void {
    const options = this.gateway.core.config.heartbeat;
    const nowMs = systemClock.monotonicMs();
    if (!options || nowMs < this.lastDueMs + options.interval) return;
    const isOnTime = nowMs < this.lastDueMs + 2 * options.interval;
    this.lastDueMs = isOnTime ? this.lastDueMs + options.interval : nowMs;
    this.beat(options.entityType).catch((error: unknown) => {
      if (!(error instanceof NotAccepting)) this.gateway.log.warnRarely(SOURCE, `no heartbeat: ${errorText(error)}`);
    });
  }

  private async beat(entityType: string): Promise<void> {
    const status = await this.status();
    const { config, channel, committer, activity } = this.gateway.core;
    const { gatewayId: gateway, time: receivedAt } = status;
    const attrs = attributesOf(status);
    const own: Reading = { service: "default", servicePath: "/", entityId: gateway, entityType, attrs };
    const { reading, to, matched: rules } = config.rules.apply(own, SOURCE);
    activity.matched(rules);
    const entries = to.length > 0 ? [{ reading, gateway, receivedAt, to, source: SOURCE, rules }] : [];
    const totals = { ...noTotals(), accepted: 1, filtered: 1 - entries.length };
    const after = channel.ledger.nextSequence - 1;
    await committer.commit({ entries, totals, bytes: BYTES }, { canWait: false }, undefined);
    const matches = (event: Reading) => event.entityId === reading.entityId && isSameKind(event, reading);
    const place = { after, through: channel.ledger.nextSequence - 1, matches };
    if (!reading.urgent) for (const sink of to) this.gateway.sinks.current.get(sink)?.putFirst(place);
  }
}
