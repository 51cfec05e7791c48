import * as v from "valibot";
import { BoundedCache } from "../../base/cache.ts";
import { errorText } from "../../base/errors.ts";
import {
  type Outcome,
  type Sink,
  type SinkContext,
  type SubBatch,
  type Verdict,
  WRITTEN,
} from "../../contracts/sink.ts";
import { writeInTurn } from "../chunks.ts";
import { joined } from "../text.ts";
import { cygnusHdfsLayout } from "./cygnus/layout.ts";
import { cygnusHdfsOptions } from "./cygnus/options.ts";
import { eventsLayout, type Line } from "./layout.ts";
import type { HdfsSinkOptions } from "./options.ts";
import { WebHdfs } from "./webhdfs.ts";

export function createHdfsSink(options: HdfsSinkOptions, context: SinkContext): Sink {
  const hdfs = new WebHdfs(options, context.baseFolder);
  const base = (options.path ?? `/user/${options.user}`).replace(/\/+$/, "");
  const layout =
    options.layout === "events"
      ? eventsLayout(options.dataModel ?? "by-entity-type")
      : cygnusHdfsLayout(options.layout, options.cygnus ?? v.parse(cygnusHdfsOptions, {}), base);
  /** The length at which each file was left. At another, a write was cut off or someone else wrote. */
  const lengths = new BoundedCache<number>(4_000_000, 100);

  async function append(path: string, lines: Line[], signal: AbortSignal): Promise<void> {
    const length = await hdfs.lengthOf(path, signal);
    // Our first line must not be glued to what is left of a torn one.
    const isTorn = length && length !== lengths.get(path) && (await hdfs.lastByte(path, length, signal)) !== "\n";
    const body = joined([isTorn ? "\n" : "", ...lines.flatMap(({ text }) => [text, "\n"])]);
    await hdfs.write(length === undefined ? "CREATE" : "APPEND", path, body, signal);
    lengths.set(path, (length ?? 0) + Buffer.byteLength(body));
  }

  async function write(batch: SubBatch, signal: AbortSignal): Promise<Outcome> {
    const lines: Line[] = [];
    const verdicts = batch.events.map((event): Verdict => {
      try {
        const own = layout.linesOf(event, batch);
        const odd = own.find(({ path }) => /[:\0]/.test(path));
        if (odd) throw new Error(`HDFS allows no ":" or NUL in a path, and this is ${JSON.stringify(odd.path)}`);
        lines.push(...own);
        return WRITTEN;
      } catch (error) {
        return { kind: "rejected", reason: errorText(error) };
      }
    });
    for (const [path, list] of Map.groupBy(lines, (line) => line.path)) await append(`${base}/${path}`, list, signal);
    return { kind: "each", verdicts };
  }

  return {
    destination: layout.destination,
    write: (batches, signal) => writeInTurn(batches, options.timeout, (batch) => write(batch, signal)),
    async check(signal) {
      const isMissing = (await hdfs.lengthOf(base || "/", signal)) === undefined;
      return isMissing
        ? [`the folder ${base} does not exist yet, so "${options.user}" needs the right to make it`]
        : [];
    },
    close: async () => hdfs.close(),
  };
}
