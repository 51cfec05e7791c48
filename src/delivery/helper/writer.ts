// The helper's thread: a second instance of the sink, which decodes and writes a batch, and decides nothing.

import { systemClock as clock } from "../../base/clock.ts";
import { withDeadline } from "../../base/deadline.ts";
import { createLog } from "../../base/log.ts";
import { type ByteCounts, Meter } from "../../base/meter.ts";
import type { Queue } from "../../channel/holds.ts";
import type { QueueHead } from "../../channel/reading.ts";
import type { DeliveryOptions } from "../../contracts/delivery-options.ts";
import { type Sink, type SinkContext, WRITTEN } from "../../contracts/sink.ts";
import { decodeBatch } from "../batch.ts";
import { inShares, type Part, splitBatch } from "../parts.ts";
import { countWrites, type WriteCount } from "../write-counts.ts";

export interface HelperSettings<Options = DeliveryOptions> {
  name: string;
  baseFolder: string;
  options: Options;
}

export interface Helped {
  /** The sequences that the store has. */
  written: number[];
  /** How many the batch had. */
  events: number;
  bytes: number;
  counts: WriteCount[];
  /** What has passed its connections since its last answer. */
  link: ByteCounts;
  warnings: [kind: string, text: string][];
}

export class HelperWriter {
  private readonly meter = new Meter();
  private readonly closing = new AbortController();

  constructor(
    private readonly sink: Sink,
    private readonly options: DeliveryOptions,
    private readonly warnings: Helped["warnings"],
  ) {}

  async write(queue: Queue, head: QueueHead, maxBytes: number): Promise<Helped> {
    const { sink, options } = this;
    const { batch } = decodeBatch(queue, head, maxBytes);
    const parts = splitBatch(batch, sink, options.names).filter((part) => part.refusal === undefined);
    const done: Part[] = [];
    let isHindered = false;
    await inShares(parts, options.workers, async (share) => {
      const stored = isHindered ? [] : await this.storedOf(share);
      isHindered ||= stored.length < share.length;
      done.push(...stored);
    });
    const written = done.flatMap(({ events }) => events.map(({ sequence }) => sequence));
    const counts = countWrites(done, Array(done.length).fill(WRITTEN), clock.wallMs());
    const link = { ...this.meter.counts };
    Object.assign(this.meter.counts, { sent: 0, received: 0, headers: 0 });
    return {
      written,
      events: batch.events.length,
      bytes: batch.bytes,
      counts,
      link,
      warnings: this.warnings.splice(0),
    };
  }

  async close(): Promise<void> {
    this.closing.abort();
    await this.sink.close();
  }

  /** The parts that were written. An ordinary round finds out what is wrong with the others. */
  private async storedOf(share: Part[]): Promise<Part[]> {
    const write = (signal: AbortSignal) => this.meter.during(() => this.sink.write(share, signal));
    const outcomes = await withDeadline(clock, this.options.timeout, this.closing.signal, write).catch(() => []);
    return share.filter((_, index) => outcomes[index]?.kind === "written");
  }
}

export async function openHelperWriter<Options extends DeliveryOptions>(
  { name, baseFolder, options }: HelperSettings<Options>,
  createSink: (options: Options, context: SinkContext) => Promise<Sink>,
): Promise<HelperWriter> {
  const warnings: Helped["warnings"] = [];
  const warnRarely = (kind: string, text: string) => warnings.push([kind, text]) > 0;
  const log = { ...createLog({ level: "off" }), warnRarely };
  return new HelperWriter(await createSink(options, { name, baseFolder, log }), options, warnings);
}
