// Finds who leads each partition of a topic, and creates the topics that are missing.
import { setTimeout as sleep } from "node:timers/promises";
import { type Broker, createTopicsV4, metadataV4 } from "@platformatic/kafka";
import { BoundedCache } from "../../base/cache.ts";
import type { Verdict } from "../../contracts/sink.ts";
import { type Brokers, replyOf } from "../../protocols/kafka/connection.ts";
import { errorName } from "../../protocols/kafka/errors.ts";
import type { KafkaSinkOptions } from "./options.ts";
import { refusalOf } from "./verdict.ts";

export interface Topic {
  readonly kind: "topic";
  /** By partition. One may have no leader for a while. */
  readonly leaders: readonly (Broker | undefined)[];
  /** It was made a moment ago, and its leaders may not know yet. */
  readonly isNew: boolean;
}

/** Added partitions are noticed this late. */
const FRESH_MS = 60_000;

/** Word of a new topic takes a moment to reach every broker. */
export const SETTLING = { looks: 40, pauseMs: 50 };

/** Retention then goes by the broker's clock, however far behind a gateway's is. A hosted service may not allow it. */
const BROKERS_TIME = { name: "message.timestamp.type", value: "LogAppendTime" };
const REFUSES_SETTING = ["INVALID_CONFIG", "POLICY_VIOLATION", "INVALID_REQUEST"];

export class Topics {
  private readonly known = new BoundedCache<{ topic: Topic; untilMs: number }>(8_000_000, 300);
  private created = 0;

  constructor(private readonly options: KafkaSinkOptions) {}

  /** Gives an answer for every name. */
  async find(brokers: Brokers, names: Iterable<string>): Promise<Map<string, Topic | Verdict>> {
    const found = new Map<string, Topic | Verdict>();
    const stale: string[] = [];
    for (const name of names) {
      const known = this.known.get(name);
      if (known && known.untilMs > performance.now()) found.set(name, known.topic);
      else stale.push(name);
    }
    const missing = await this.describe(brokers, stale, found, false);
    let awaited = await this.create(brokers, missing, found);
    for (let look = 0; look < SETTLING.looks && awaited.length > 0; look++) {
      await sleep(SETTLING.pauseMs);
      awaited = await this.describe(brokers, awaited, found, true);
    }
    return found;
  }

  forget(name: string): void {
    this.known.delete(name);
  }

  /** Gives the names that the cluster does not know. */
  private async describe(brokers: Brokers, names: string[], found: Map<string, Topic | Verdict>, isNew: boolean) {
    if (names.length === 0) return [];
    const reply = await replyOf(metadataV4.api.async(await brokers.any(), names, false));
    for (const { name, errorCode, partitions } of reply.topics) {
      if (errorCode !== 0) {
        found.set(name, refusalOf(errorCode, `use the topic "${name}"`));
        continue;
      }
      const leaders = partitions
        .toSorted((a, b) => a.partitionIndex - b.partitionIndex)
        .map(({ leaderId }) => reply.brokers.find(({ nodeId }) => nodeId === leaderId));
      found.set(name, { kind: "topic", leaders, isNew });
      this.known.set(name, { topic: { kind: "topic", leaders, isNew: false }, untilMs: performance.now() + FRESH_MS });
    }
    return reply.topics
      .filter(({ errorCode }) => errorName(errorCode) === "UNKNOWN_TOPIC_OR_PARTITION")
      .map(({ name }) => name);
  }

  /** Gives the names that now exist. */
  private async create(brokers: Brokers, names: string[], found: Map<string, Topic | Verdict>): Promise<string[]> {
    const { max, partitions: numPartitions = -1, replicationFactor = -1 } = this.options.newTopics;
    const allowed = names.slice(0, Math.max(0, max - this.created));
    for (const name of names.slice(allowed.length)) {
      const reason = `the topic "${name}" is missing, and "newTopics.max" lets the sink create only ${max}`;
      found.set(name, { kind: "failed", reason });
    }
    if (allowed.length === 0) return [];
    // A cluster that runs on ZooKeeper takes this request only at its controller.
    const any = await brokers.any();
    const cluster = await metadataV4.api.async(any, [], false);
    const controller = cluster.brokers.find(({ nodeId }) => nodeId === cluster.controllerId);
    const connection = controller ? await brokers.at(controller) : any;
    const ask = (configs: (typeof BROKERS_TIME)[]) => {
      const wanted = allowed.map((name) => ({ name, numPartitions, replicationFactor, assignments: [], configs }));
      return replyOf(createTopicsV4.api.async(connection, wanted, this.options.timeout, false));
    };
    let reply = await ask([BROKERS_TIME]);
    if (reply.topics.some(({ errorCode }) => REFUSES_SETTING.includes(errorName(errorCode)))) reply = await ask([]);
    return reply.topics.flatMap(({ name, errorCode, errorMessage }) => {
      if (errorCode === 0) this.created++;
      if (errorCode === 0 || errorName(errorCode) === "TOPIC_ALREADY_EXISTS") return [name];
      found.set(name, refusalOf(errorCode, `create the topic "${name}"`, errorMessage));
      return [];
    });
  }
}
