// Who may read a partition, and from where. The note beside the group's offset says which replica holds it.

import { isShareOf, type Replica, replicaText } from "../../base/replica.ts";
import type { SourceContext } from "../../contracts/source.ts";
import type { StateChange } from "../../event/message.ts";
import { kafkaErrorText } from "../../protocols/kafka/connection.ts";
import { Cluster, type Report } from "./cluster.ts";
import type { KafkaSourceOptions } from "./options.ts";

const KEY_PREFIX = "offset/";
const HELD = "cygnet: held by ";
const HANDED_OVER = "cygnet: handed over";

export const heldBy = (replica: Replica) => HELD + replicaText(replica);

export function otherHolder(report: Report | undefined, own: Replica): string | undefined {
  return report?.note.startsWith(HELD) && report.note !== heldBy(own) ? report.note.slice(HELD.length) : undefined;
}

export const offsetChange = (id: string, offset: number | null): StateChange[] => [
  { key: KEY_PREFIX + id, value: offset === null ? null : String(offset) },
];

/** For each partition, the offset of the first record that the channel has not taken. */
export function storedOffsets(state: ReadonlyMap<string, string>): Map<string, number> {
  const own = [...state].filter(([key]) => key.startsWith(KEY_PREFIX));
  return new Map(own.map(([key, value]) => [key.slice(KEY_PREFIX.length), Number(value)]));
}

/** The channel's offset counts, unless a drain was cut short and another replica has read on since. */
export function startingOffset(stored: number | undefined, report: Report | undefined): number | undefined {
  if (stored === undefined) return report?.offset;
  return report?.note === HANDED_OVER ? Math.max(stored, report.offset) : stored;
}

async function withCluster<T>(cluster: Cluster, work: (cluster: Cluster) => Promise<T>): Promise<T> {
  try {
    return await work(cluster);
  } catch (error) {
    throw new Error(kafkaErrorText(error));
  } finally {
    cluster.close();
  }
}

/** Gives the offsets to the group, and forgets them, so that none is stale if its partition comes back later. */
export async function handOver(options: KafkaSourceOptions, context: SourceContext): Promise<void> {
  const { replica, intake } = context;
  const stored = storedOffsets(context.state);
  await withCluster(new Cluster(options, context.baseFolder), async (cluster) => {
    const { partitions, problems } = await cluster.partitions();
    const own = partitions.filter(({ index }) => isShareOf(replica, index));
    const reports = await cluster.reports(own);
    await cluster.report(
      own.flatMap((partition) => {
        const report = reports.get(partition.id);
        const offset = startingOffset(stored.get(partition.id), report);
        return offset === undefined || otherHolder(report, replica) ? [] : { ...partition, offset, note: HANDED_OVER };
      }),
    );
    for (const problem of problems) context.log.warn(`not handed over: ${problem}`);
    // A topic that can't be seen at present keeps its offsets, here and under this replica's name in the group.
    await intake.remember(own.flatMap(({ id }) => offsetChange(id, null)));
  });
}

/** For `cygnet check --connect`. Gives lines of advice. */
export function checkCluster(options: KafkaSourceOptions, baseFolder: string): Promise<string[]> {
  return withCluster(new Cluster(options, baseFolder), async (cluster) => {
    const { partitions, problems } = await cluster.partitions();
    // A broker that advertises an address which can't be reached from here fails this.
    for (const [first] of Map.groupBy(partitions, ({ leader }) => leader).values())
      if (first) await cluster.boundary(first, "latest");
    return problems;
  });
}
