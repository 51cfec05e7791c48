// A partition's new owner learns from the records before its offset how far each edge gateway's stream has come.
import type { Via } from "../../event/event.ts";
import { type Cluster, demandSuccess, type Partition } from "./cluster.ts";
import { recordsFrom } from "./records.ts";

/** The kafka sink writes it as the last member, so the rest need not be parsed. */
const TRAILING_VIA = /,"via":\{"stream":"([\w.-]{1,200})","position":(\d{1,15})\}\}$/;
const LONGEST_VIA_BYTES = 256;

/** The highest position of each stream among the `count` offsets before `end`, the longest silent first. */
export async function marksBefore(cluster: Cluster, partition: Partition, end: number, count: number): Promise<Via[]> {
  const marks = new Map<string, number>();
  const last = Math.min(end, await cluster.boundary(partition, "latest"));
  let offset = Math.max(end - count, await cluster.boundary(partition, "earliest"));
  // An offset beyond the end is from an earlier topic of this name, and nothing here has been taken.
  while (last === end && offset < end) {
    const fetched = (await cluster.fetch([{ ...partition, offset }])).get(partition.id);
    demandSuccess(fetched?.errorCode ?? -1, `read ${partition.id}`);
    if (!fetched?.records?.length) break;
    const { records, next } = recordsFrom(fetched, offset);
    for (const { value } of records.filter((record) => record.offset < end)) {
      const [, stream, position] = TRAILING_VIA.exec(value.subarray(-LONGEST_VIA_BYTES).toString("latin1")) ?? [];
      if (stream === undefined) continue;
      const highest = Math.max(Number(position), marks.get(stream) ?? 0);
      marks.delete(stream);
      marks.set(stream, highest);
    }
    offset = next;
  }
  return [...marks].map(([stream, position]) => ({ stream, position }));
}
