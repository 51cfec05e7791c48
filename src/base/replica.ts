// Which of how many copies of one configuration this process is.
import { UsageError } from "./errors.ts";

export interface Replica {
  /** From 1 to `count`. */
  readonly number: number;
  readonly count: number;
}

/** `--replica` sets it, so that every reading of the configuration in this process, a reload's too, agrees. */
export const REPLICA_VARIABLE = "CYGNET_REPLICA";
export const ALONE: Replica = { number: 1, count: 1 };

export const replicaText = ({ number, count }: Replica) => `${number}/${count}`;

export function parseReplica(text: string | undefined, origin: string): Replica {
  if (text === undefined) return ALONE;
  const [, number = 0, count = 0] = /^(\d{1,4})\/(\d{1,4})$/.exec(text)?.map(Number) ?? [];
  if (number >= 1 && number <= count) return { number, count };
  throw new UsageError(
    `cannot read ${origin}: expected I/N with I from 1 to N, such as "2/3", found ${JSON.stringify(text)}`,
  );
}

/** Deals things out in turn, by a partition's number or a name's hash. A change here would move them all. */
export const isShareOf = ({ number, count }: Replica, index: number) => index % count === number - 1;

/** Adds the two variables that a configuration may use to tell its replicas apart. */
export function replicaEnvironment(given: Readonly<Record<string, string | undefined>>) {
  const replica = parseReplica(given[REPLICA_VARIABLE] || undefined, REPLICA_VARIABLE);
  return { replica, env: { ...given, replicaNumber: String(replica.number), replicaCount: String(replica.count) } };
}
