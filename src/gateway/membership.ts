// A channel remembers which replica it belongs to, until it is drained.

import { ALONE, replicaText } from "../base/replica.ts";
import type { Channel } from "../channel/channel.ts";
import type { Config } from "../config/load.ts";
import { sourceDescriptor } from "../config/sources.ts";

const SPACE = "replica";
const KEY = "owner";
const DRAINED = "drained";

const noteOwner = ({ store }: Channel, value: string) => store.note([{ space: SPACE, key: KEY, value }]);

/** Throws if the channel holds another replica's work. Gives what it has on record. */
export async function checkOwner(channel: Channel, config: Config): Promise<string | undefined> {
  const noted = (await channel.store.state(SPACE)).get(KEY);
  const owner = noted ?? (channel.ledger.accepted > 0 ? replicaText(ALONE) : DRAINED);
  const wanted = replicaText(config.replica);
  if (owner === DRAINED || owner === wanted) return noted;
  throw new Error(
    `the channel "${config.channel.path}" belongs to replica ${owner} and is not drained, so it can't serve ${wanted}\n` +
      `  Use --replica ${owner}, or first run "cygnet drain --replica ${owner}" with the same configuration`,
  );
}

/** Comes before anything is taken in or delivered. */
export async function claimChannel(channel: Channel, config: Config): Promise<void> {
  const noted = await checkOwner(channel, config);
  const own = replicaText(config.replica);
  // A lone gateway writes nothing here, so that it still starts on a full disk.
  const isShared =
    config.replica.count > 1 || Object.values(config.sources).some((each) => sourceDescriptor(each).handOver);
  if (noted !== own && (isShared || noted !== undefined)) await noteOwner(channel, own);
}

export const releaseChannel = (channel: Channel) => noteOwner(channel, DRAINED);
