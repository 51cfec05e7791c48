// The helper's thread: a second instance of the sink, which decodes and writes a batch, and decides nothing.

import { systemClock as clock } from "../../base/clock.ts";
import { withDeadline } from "../../base/deadline.ts";
import { createLog } from "../../base/log.ts";
import type { Queue } from "../../channel/holds.ts";
import type { QueueHead } from "../../channel/reading.ts";
import { createSink, type SinkOptions } from "../../config/sinks.ts";
import type { Sink } from "../../contracts/sink.ts";
import { Traffic, type TrafficCounts } from "../../gateway/watching/traffic.ts";
import { BatchDecoder } from "../batch.ts";
import { inShares, type Part, splitBatch } from "../parts.ts";

export interface HelperSettings {
  name: string;
  baseFolder: string;
  options: SinkOptions;
}

export interface Helped {
  /** The sequences that the store has. */
  written: number[];
  /** How many the batch had. */
  events: number;
  traffic: TrafficCounts;
  warnings: [kind: string, text: string][];
}

export class HelperWriter {
  private readonly closing = new AbortController();

  constructor(
    private readonly sink: Sink,
    private readonly options: SinkOptions,
    private readonly warnings: Helped["warnings"],
  ) {}

  async write(queue: Queue, front: QueueHead): Promise<Helped> {
    const { sink, options } = this;
    const batch = new BatchDecoder().batchOf(queue, front, options.batch.maxBytes);
    const parts = splitBatch(batch, sink, options.names).filter((part) => part.refusal === undefined);
    const traffic = new Traffic();
    const written: number[] = [];
    let isHindered = false;
    await inShares(parts, options.workers, async (share) => {
      const stored = isHindered ? [] : await this.storedOf(share);
      isHindered ||= stored.length < share.length;
      for (const { events } of stored) for (const { sequence } of events) written.push(sequence);
      traffic.countWrites(
        stored,
        stored.map(() => ({ kind: "written" })),
        clock.wallMs(),
      );
    });
    return { written, events: batch.events.length, traffic: traffic.counts, warnings: this.warnings.splice(0) };
  }

  async close(): Promise<void> {
    this.closing.abort();
    await this.sink.close();
  }

  /** Why the others were not is left for the runner's own attempt to find. */
  private async storedOf(share: Part[]): Promise<Part[]> {
    const write = (signal: AbortSignal) => this.sink.write(share, signal);
    const outcomes = await withDeadline(clock, this.options.timeout, this.closing.signal, write).catch(() => []);
    return share.filter((_, index) => outcomes[index]?.kind === "written");
  }
}

export async function openHelperWriter({ name, baseFolder, options }: HelperSettings): Promise<HelperWriter> {
  const warnings: Helped["warnings"] = [];
  const warnRarely = (kind: string, text: string) => warnings.push([kind, text]) > 0;
  const log = { ...createLog({ level: "off" }), warnRarely };
  return new HelperWriter(await createSink(options, { name, baseFolder, log }), options, warnings);
}
