import { databaseBytes } from "../channel/disk.ts";
import type { CourierStatus } from "../delivery/courier.ts";
import type { Gateway } from "../gateway.ts";
import { VERSION } from "../version.ts";

type SinkState = Omit<CourierStatus, "state"> & { state: CourierStatus["state"] | "stopped" | "removed" };

function sinkState({ couriers, core }: Gateway, name: string): SinkState {
  const state = Object.hasOwn(core.config.sinks, name) ? "stopped" : "removed";
  return couriers.get(name)?.status() ?? { state, parkedDestinations: [] };
}

export function statusOf(gateway: Gateway) {
  const { config, channel, committer } = gateway.core;
  const { accepted, filtered, refused, shed, letters, damage } = channel.ledger;
  const sinkNames = [...new Set([...Object.keys(config.sinks), ...channel.ledger.sinks.keys()])];
  const sources = [...gateway.sources].map(([name, source]) => {
    const { ready, address, problem } = source.status();
    return [name, { ready, address: config.redact(address), problem: problem && config.redact(problem) }] as const;
  });
  return {
    version: VERSION,
    gatewayId: config.gatewayId,
    running: gateway.couriers.size > 0,
    accepted,
    filtered,
    refused: refused + committer.uncommitted.refused,
    shed: shed + committer.uncommitted.shed,
    channel: {
      state: channel.blockedBy === undefined ? "ok" : "blocked",
      blockedBy: channel.blockedBy,
      bytes: databaseBytes(config.channel.path),
      maxBytes: config.channel.maxBytes,
      deadLetters: letters,
      damage: damage.reports.length > 0 ? damage : undefined,
    },
    sources: Object.fromEntries(sources),
    sinks: Object.fromEntries(
      sinkNames.map((name) => [name, { ...sinkState(gateway, name), ...channel.counts(name) }]),
    ),
  };
}

export type Status = ReturnType<typeof statusOf>;

export function isReady({ isStopping, core, sources }: Gateway): boolean {
  return (
    !isStopping && core.channel.blockedBy === undefined && sources.values().every((source) => source.status().ready)
  );
}
