import { addAbortListener } from "node:events";
import { metadataV4 } from "@platformatic/kafka";
import {
  type Outcome,
  type Sink,
  type SinkContext,
  type SubBatch,
  type Verdict,
  WRITTEN,
} from "../../contracts/sink.ts";
import { eachOutcome, graver } from "../../contracts/verdicts.ts";
import { viaStream } from "../../contracts/via.ts";
import type { Event } from "../../event/event.ts";
import { Brokers, kafkaErrorText } from "../../protocols/kafka/connection.ts";
import { bytesOf } from "../text.ts";
import { cygnusLayout } from "./cygnus/layout.ts";
import { type Key, Keys } from "./keys.ts";
import { ownLayout } from "./layout.ts";
import { DEFAULT_TOPIC, type KafkaSinkOptions } from "./options.ts";
import { Producer } from "./producer.ts";
import { type Topic, Topics } from "./topics.ts";

interface Share {
  readonly topic: string;
  readonly event: Event;
  /** The event's place in its sub-batch. */
  readonly index: number;
  readonly key: Key;
}

export function createKafkaSink(options: KafkaSinkOptions, { baseFolder, log }: SinkContext): Sink {
  const layout = options.cygnus
    ? cygnusLayout(options.cygnus)
    : ownLayout(options.topic ?? DEFAULT_TOPIC, options.body);
  const topics = new Topics(options);
  const producer = new Producer(options, log);
  const keys = new Keys();
  let link: Brokers | undefined;

  async function withBrokers<T>(signal: AbortSignal, work: (brokers: Brokers) => Promise<T>): Promise<T> {
    signal.throwIfAborted();
    link ??= new Brokers(options, baseFolder, options.timeout);
    const used = link;
    function drop(): void {
      if (link === used) link = undefined;
      used.close();
    }
    using _listener = addAbortListener(signal, drop);
    try {
      return await work(used);
    } catch (error) {
      drop();
      throw new Error(kafkaErrorText(error), { cause: error });
    }
  }

  function sharesOf({ events, destination }: SubBatch): Map<string, Share[]> {
    const shares = events.flatMap((whole, index) => {
      const key = keys.of(whole.entityId);
      return layout.sharesOf(whole, destination).map(([topic, event]) => ({ topic, event, index, key }));
    });
    return Map.groupBy(shares, ({ topic }) => topic);
  }

  /** Gives a verdict for each share. */
  async function writePartition(
    brokers: Brokers,
    { stream }: SubBatch,
    name: string,
    topic: Topic,
    partition: number,
    shares: Share[],
  ) {
    // Only a partition keeps order, and more partitions move entities, so each of these is a stream of its own.
    const via = viaStream(stream, `${name}:${partition}/${topic.leaders.length}`);
    const records = shares.map(({ event, key }) => ({
      key: key.bytes,
      value: bytesOf(layout.textOf(event, via)),
      position: event.sequence,
    }));
    const verdicts: Verdict[] = [];
    function answer(count: number, verdict: Verdict): void {
      for (let added = 0; added < count; added++) verdicts.push(verdict);
      if (verdict.kind === "unavailable" || verdict.kind === "failed") topics.forget(name);
    }
    try {
      const leader = topic.leaders[partition];
      if (!leader) throw new Error(`its partition ${partition} has no leader`);
      await producer.append(
        { connection: await brokers.at(leader), topic: name, partition, isNew: topic.isNew },
        records,
        answer,
      );
    } catch (error) {
      const reason = `cannot write to the topic "${name}": ${kafkaErrorText(error)}`;
      answer(records.length - verdicts.length, { kind: "unavailable", reason });
    }
    return verdicts;
  }

  async function writeBatch(
    brokers: Brokers,
    batch: SubBatch,
    byTopic: Map<string, Share[]>,
    found: Map<string, Topic | Verdict>,
  ): Promise<Outcome> {
    const verdicts: Verdict[] = batch.events.map(() => WRITTEN);
    function note({ index }: Share, verdict: Verdict | undefined): void {
      verdicts[index] = graver(
        verdicts[index],
        verdict ?? { kind: "unavailable", reason: "the broker did not answer" },
      );
    }
    const writes = [...byTopic].flatMap(([name, shares]) => {
      const topic = found.get(name);
      if (topic?.kind !== "topic") {
        for (const share of shares) note(share, topic);
        return [];
      }
      const byPartition = Map.groupBy(shares, ({ key }) => key.hash % topic.leaders.length);
      return [...byPartition].map(async ([partition, own]) => {
        const answers = await writePartition(brokers, batch, name, topic, partition, own);
        for (const [at, share] of own.entries()) note(share, answers[at]);
      });
    });
    await Promise.all(writes);
    return eachOutcome(verdicts);
  }

  return {
    destination: layout.destination,
    write: (batches, signal) =>
      withBrokers(signal, async (brokers) => {
        const planned = batches.map((batch) => ({ batch, byTopic: sharesOf(batch) }));
        const found = await topics.find(brokers, new Set(planned.flatMap(({ byTopic }) => [...byTopic.keys()])));
        return await Promise.all(planned.map(({ batch, byTopic }) => writeBatch(brokers, batch, byTopic, found)));
      }),
    check: (signal) =>
      withBrokers(signal, async (brokers) => {
        const cluster = await metadataV4.api.async(await brokers.any(), [], false);
        // A broker that advertises an address which can't be reached from here is the commonest mistake.
        await Promise.all(cluster.brokers.map((broker) => brokers.at(broker)));
        return [];
      }),
    close: async () => link?.close(),
  };
}
