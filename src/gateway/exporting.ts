// Copies a sink's backlog to a file, and releases what a receipt vouches for.
import { UsageError } from "../base/errors.ts";
import { createSink } from "../config/sinks.ts";
import type { SubBatch } from "../contracts/sink.ts";
import { backlogOf } from "../delivery/backlog.ts";
import { withTrueTimes } from "../delivery/time-corrections.ts";
import type { GatewayParts } from "./parts.ts";

/** Works on a sink of its own, which never connects, while the running one has no batch under way. */
async function carrierOf({ core: { config, channel }, log }: GatewayParts, name: string) {
  const options = config.sinks[name];
  const { baseFolder, gatewayId } = config;
  const sink = options && (await createSink(options, { name, baseFolder, gatewayId, log }));
  if (!options || !sink?.carrier) {
    await sink?.close();
    throw new UsageError(`sink "${name}" cannot be exported: only a "hub" sink can`);
  }
  return { carrier: sink.carrier, backlog: (through?: number) => backlogOf(channel, name, sink, options, through) };
}

export async function exportBacklog(gateway: GatewayParts, name: string, path: string) {
  const { carrier, backlog } = await carrierOf(gateway, name);
  let events = 0;
  async function* batches(through: number): AsyncGenerator<SubBatch> {
    for await (const { parts } of backlog(through)) {
      for (const part of parts) {
        events += part.events.length;
        yield { ...part, events: part.events.map((event) => withTrueTimes(event, name, gateway.core.ownClock)) };
      }
    }
  }
  const bytes = await gateway.sinks.betweenBatches(name, () => {
    gateway.sinks.current.get(name)?.fixStreams();
    // A later event may yet join the live stream, where the hub would not know it for a repeat.
    return carrier.write(path, batches(gateway.core.channel.ledger.nextSequence - 1));
  });
  return { path, events, bytes };
}

export async function confirmExport(gateway: GatewayParts, name: string, path: string) {
  const { carrier, backlog } = await carrierOf(gateway, name);
  const { channel } = gateway.core;
  const markOf = carrier.readReceipt(path);
  let released = 0;
  await gateway.sinks.betweenBatches(name, async () => {
    for await (const { queue, parts } of backlog()) {
      const sequences = parts.flatMap((part) => {
        const mark = markOf(part);
        return part.events.flatMap(({ sequence }) => (sequence <= mark ? [sequence] : []));
      });
      if (sequences.length > 0)
        await channel.store.settle(
          queue,
          sequences.sort((a, b) => a - b),
          [],
        );
      released += sequences.length;
    }
  });
  const { queued, parked } = channel.counts(name);
  return { released, queued: queued + parked };
}
