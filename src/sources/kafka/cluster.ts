// The requests that a reader makes of a cluster. It joins no consumer group, and only keeps its offsets under one.
import {
  type Broker,
  type Connection,
  fetchV11,
  findCoordinatorV2,
  listOffsetsV5,
  metadataV4,
  offsetCommitV5,
  offsetFetchV5,
} from "@platformatic/kafka";
import { compileMatch } from "../../formats/match.ts";
import { Brokers, replyOf } from "../../protocols/kafka/connection.ts";
import { errorReason } from "../../protocols/kafka/errors.ts";
import type { KafkaSourceOptions } from "./options.ts";

export interface Partition {
  /** `topic:index`. */
  readonly id: string;
  readonly topic: string;
  readonly index: number;
  readonly leader: Broker | undefined;
}

/** What the group has for a partition. */
export interface Report {
  offset: number;
  note: string;
}

export type Fetched = fetchV11.FetchResponsePartition;

const TIMEOUT_MS = 30_000;
const LONGEST_WAIT_MS = 500;
/** As stored, so perhaps compressed. A larger batch still comes, alone. */
const FETCH_BYTES = 256_000;
const READ_COMMITTED = 1;
const GROUP_KEY = 0;
const TIMESTAMPS = { earliest: -2n, latest: -1n };

const idOf = (topic: string, index: number) => `${topic}:${index}`;
const byTopic = <T extends { topic: string }>(items: readonly T[]) => [...Map.groupBy(items, ({ topic }) => topic)];

export function demandSuccess(code: number, action: string): void {
  if (code !== 0) throw new Error(errorReason(code, action));
}

export class Cluster {
  private readonly brokers: Brokers;

  constructor(
    private readonly options: KafkaSourceOptions,
    baseFolder: string,
  ) {
    this.brokers = new Brokers(options, baseFolder, TIMEOUT_MS);
  }

  /** Those of all replicas, and what is wrong with the topics that give none. */
  async partitions(): Promise<{ partitions: Partition[]; problems: string[] }> {
    const { topics } = this.options;
    const patterns = topics.map((topic) => compileMatch(topic, "topic"));
    const names = topics.some((topic) => topic.includes("*")) ? null : [...new Set(topics)];
    const reply = await replyOf(metadataV4.api.async(await this.brokers.any(), names, false));
    const found = reply.topics.filter(({ name, isInternal }) => !isInternal && patterns.some((fits) => fits(name)));
    const problems = [
      ...found.flatMap(({ name, errorCode }) => (errorCode ? errorReason(errorCode, `read "${name}"`) : [])),
      ...topics.flatMap((topic, at) =>
        found.some(({ name }) => patterns[at]?.(name)) ? [] : `no topic fits "${topic}"`,
      ),
    ];
    const partitions = found.flatMap(({ name: topic, partitions }) =>
      partitions.map(({ partitionIndex: index, leaderId }) => {
        return {
          id: idOf(topic, index),
          topic,
          index,
          leader: reply.brokers.find(({ nodeId }) => nodeId === leaderId),
        };
      }),
    );
    return { partitions, problems };
  }

  /** By id, for those that have one. */
  async reports(partitions: readonly Partition[]): Promise<Map<string, Report>> {
    const { group: groupId } = this.options;
    const topics = byTopic(partitions).map(([name, own]) => ({
      name,
      partitionIndexes: own.map(({ index }) => index),
    }));
    const request = offsetFetchV5.api.async(await this.coordinator(), [{ groupId, memberEpoch: -1, topics }], false);
    const reply = await replyOf(request);
    demandSuccess(reply.errorCode, `read the offsets of the group "${groupId}"`);
    const reports = new Map<string, Report>();
    for (const { name, partitions } of reply.topics) {
      for (const { partitionIndex, committedOffset, metadata, errorCode } of partitions) {
        const id = idOf(name, partitionIndex);
        demandSuccess(errorCode, `read the group's offset of ${id}`);
        if (committedOffset >= 0n) reports.set(id, { offset: Number(committedOffset), note: metadata ?? "" });
      }
    }
    return reports;
  }

  async report(reports: readonly (Partition & Report)[]): Promise<void> {
    if (reports.length === 0) return;
    const { group } = this.options;
    const topics = byTopic(reports).map(([name, own]) => ({
      name,
      partitions: own.map(({ index, offset, note }) => ({
        partitionIndex: index,
        committedOffset: BigInt(offset),
        committedLeaderEpoch: -1,
        committedMetadata: note,
      })),
    }));
    const reply = await replyOf(offsetCommitV5.api.async(await this.coordinator(), group, -1, "", null, topics));
    for (const { errorCode } of reply.topics.flatMap(({ partitions }) => partitions))
      demandSuccess(errorCode, `report offsets to the group "${group}"`);
  }

  async boundary(partition: Partition, which: keyof typeof TIMESTAMPS): Promise<number> {
    const wanted = { partitionIndex: partition.index, currentLeaderEpoch: -1, timestamp: TIMESTAMPS[which] };
    const topics = [{ name: partition.topic, partitions: [wanted] }];
    const reply = await replyOf(listOffsetsV5.api.async(await this.leaderOf(partition), -1, READ_COMMITTED, topics));
    const [found] = reply.topics.flatMap(({ partitions }) => partitions);
    demandSuccess(found?.errorCode ?? -1, `find the ${which} offset of ${partition.id}`);
    return Number(found?.offset);
  }

  /** The partitions have one leader, which serves them in this order until the reply is full. Gives them by id. */
  async fetch(wanted: readonly (Partition & { offset: number })[]): Promise<Map<string, Fetched>> {
    if (!wanted[0]) return new Map();
    const topics = byTopic(wanted).map(([topic, own]) => ({
      topic,
      topicId: topic,
      partitions: own.map(({ index, offset }) => ({
        partition: index,
        currentLeaderEpoch: -1,
        fetchOffset: BigInt(offset),
        lastFetchedEpoch: -1,
        logStartOffset: -1n,
        partitionMaxBytes: FETCH_BYTES,
      })),
    }));
    const leader = await this.leaderOf(wanted[0]);
    const request = fetchV11.api.async(leader, LONGEST_WAIT_MS, 1, FETCH_BYTES, READ_COMMITTED, 0, -1, topics, [], "");
    const reply = await replyOf(request);
    demandSuccess(reply.errorCode, "fetch records");
    return new Map(
      reply.responses.flatMap(({ topicId, partitions }) =>
        partitions.map((fetched) => [idOf(topicId, fetched.partitionIndex), fetched] as const),
      ),
    );
  }

  close(): void {
    this.brokers.close();
  }

  private async leaderOf({ id, leader }: Partition): Promise<Connection> {
    if (!leader) throw new Error(`${id} has no leader`);
    return await this.brokers.at(leader);
  }

  private async coordinator(): Promise<Connection> {
    const { group } = this.options;
    const reply = await replyOf(findCoordinatorV2.api.async(await this.brokers.any(), GROUP_KEY, [group]));
    const [found] = reply.coordinators;
    demandSuccess(found?.errorCode ?? -1, `find the group "${group}"`);
    return await this.brokers.at(found as Broker);
  }
}
