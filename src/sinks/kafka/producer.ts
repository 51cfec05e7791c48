// An idempotent producer: it numbers each partition's records, so that the broker drops a batch that comes twice.
import { setTimeout as sleep } from "node:timers/promises";
import { type Connection, initProducerIdV1, NumericMap, produceV7 } from "@platformatic/kafka";
import type { Log } from "../../base/log.ts";
import { Mutex } from "../../base/mutex.ts";
import { wallClock } from "../../base/wall-clock.ts";
import { type Verdict, WRITTEN } from "../../contracts/sink.ts";
import { replyOf } from "../../protocols/kafka/connection.ts";
import { errorName } from "../../protocols/kafka/errors.ts";
import type { KafkaSinkOptions } from "./options.ts";
import { SETTLING } from "./topics.ts";
import { refusalOf } from "./verdict.ts";

export interface KafkaRecord {
  readonly key: Buffer;
  readonly value: Buffer;
  /** The event's place in the channel. */
  readonly position: number;
}

export interface Target {
  readonly connection: Connection;
  readonly topic: string;
  readonly partition: number;
  readonly isNew: boolean;
}

interface Identity {
  latest?: Promise<bigint> | undefined;
}

/** The broker keeps these numbers for each producer and partition. */
interface Numbering {
  readonly mutex: Mutex;
  /** Shared with other partitions, so that one request gets an id for them all. */
  readonly identity: Identity;
  producerId?: bigint | undefined;
  epoch: number;
  next: number;
  /** The batch at `next`, if it went out and may or may not have been stored. */
  doubt?: { count: number; positions: string } | undefined;
}

const ACKS_ALL = -1;
/** The broker then goes by when it wrote the segment. */
const NO_TIMESTAMP = -1n;
/** Under the broker's default limit of 1 MiB, even without compression. */
const MOST_BATCH_BYTES = 900_000;
const RECORD_OVERHEAD_BYTES = 20;
const LAST_EPOCH = 32_766;
const LAST_SEQUENCE = 2 ** 31 - 1;
const MOST_NUMBERINGS = 50_000;
/** A broker enforces a quota by not reading for a while. A longer while is better spent outside the deadline. */
const LONGEST_THROTTLE_MS = 1000;

const NOT_SETTLED = ["NOT_LEADER_OR_FOLLOWER", "UNKNOWN_TOPIC_OR_PARTITION"];
/** The first is how the Standard tier of Azure Event Hubs says it. */
const REFUSES_COMPRESSION = ["UNSUPPORTED_FOR_MESSAGE_FORMAT", "UNSUPPORTED_COMPRESSION_TYPE"];
const OUT_OF_STEP = ["OUT_OF_ORDER_SEQUENCE_NUMBER", "UNKNOWN_PRODUCER_ID", "INVALID_PRODUCER_EPOCH"];

const positionsOf = (records: readonly KafkaRecord[]) => records.map(({ position }) => position).join();

function countThatFits(records: readonly KafkaRecord[], start: number, most: number): number {
  let bytes = 0;
  const candidates = records.slice(start, start + most);
  const over = candidates.findIndex(({ key, value }) => {
    bytes += key.length + value.length + RECORD_OVERHEAD_BYTES;
    return bytes > MOST_BATCH_BYTES;
  });
  return over === -1 ? candidates.length : Math.max(1, over);
}

/** A higher epoch starts from 0, and makes the broker refuse any older request that is still on its way. */
function renumber(numbering: Numbering): void {
  Object.assign(numbering, { epoch: numbering.epoch + 1, next: 0, doubt: undefined });
  if (numbering.epoch > LAST_EPOCH) numbering.producerId = undefined;
}

export class Producer {
  private readonly numberings = new Map<string, Numbering>();
  private identity: Identity = {};
  private throttledUntilMs = 0;

  private compression: KafkaSinkOptions["compression"];

  constructor(
    private readonly options: KafkaSinkOptions,
    private readonly log: Log,
  ) {
    this.compression = options.compression;
  }

  /** Appends the records in order, tells `answer` of those that are settled, and stops at the first hindrance. */
  append(target: Target, records: readonly KafkaRecord[], answer: (count: number, verdict: Verdict) => void) {
    const numbering = this.numberingOf(target);
    return numbering.mutex.run(async () => {
      let most = records.length;
      for (let start = 0; start < records.length; ) {
        const { doubt } = numbering;
        const isResend = doubt && positionsOf(records.slice(start, start + doubt.count)) === doubt.positions;
        if (doubt && !isResend) renumber(numbering);
        const batch = records.slice(start, start + (isResend ? doubt.count : countThatFits(records, start, most)));
        const verdict = await this.send(target, numbering, batch);
        if (verdict.kind === "unavailable" || verdict.kind === "failed") return answer(records.length - start, verdict);
        // Delivery can't do this halving, since other partitions may have stored their share of its sub-batch.
        if (verdict.kind === "rejected" && batch.length > 1) most = Math.ceil(batch.length / 2);
        else {
          answer(batch.length, verdict);
          start += batch.length;
          most = Math.min(records.length, most * 2);
        }
      }
    });
  }

  private numberingOf({ topic, partition }: Target): Numbering {
    const name = `${topic}:${partition}`;
    let numbering = this.numberings.get(name);
    if (numbering) return numbering;
    if (this.numberings.size >= MOST_NUMBERINGS) {
      this.numberings.clear();
      this.identity = {};
    }
    numbering = { mutex: new Mutex(), identity: this.identity, epoch: 0, next: 0 };
    this.numberings.set(name, numbering);
    return numbering;
  }

  /** A partition that starts from epoch 0 needs an id that it has not seen. */
  private async enrol(numbering: Numbering, connection: Connection): Promise<bigint> {
    const { identity } = numbering;
    if (numbering.epoch > LAST_EPOCH) identity.latest = undefined;
    identity.latest ??= initProducerIdV1.api
      .async(connection, null, this.options.timeout)
      .then((reply) => reply.producerId);
    try {
      const producerId = await identity.latest;
      Object.assign(numbering, { producerId, epoch: 0, next: 0 });
      return producerId;
    } catch (error) {
      identity.latest = undefined;
      throw error;
    }
  }

  private async send(target: Target, numbering: Numbering, batch: readonly KafkaRecord[]): Promise<Verdict> {
    const retryAfterMs = this.throttledUntilMs - performance.now();
    if (retryAfterMs > LONGEST_THROTTLE_MS) {
      return { kind: "unavailable", reason: "the broker throttles this client, which is over its quota", retryAfterMs };
    }
    if (numbering.next + batch.length > LAST_SEQUENCE) renumber(numbering);
    const hadDoubt = numbering.doubt !== undefined;
    const isCompressed = this.compression !== "none";
    let code = await this.produce(target, numbering, batch);
    if (isCompressed && REFUSES_COMPRESSION.includes(errorName(code))) {
      this.log.warnRarely("compression", `the broker takes no ${this.options.compression}, so records go uncompressed`);
      this.compression = "none";
      code = await this.produce(target, numbering, batch);
    }
    for (let look = 0; target.isNew && look < SETTLING.looks && NOT_SETTLED.includes(errorName(code)); look++) {
      await sleep(SETTLING.pauseMs);
      code = await this.produce(target, numbering, batch);
    }
    if (code === 0 || (hadDoubt && errorName(code) === "DUPLICATE_SEQUENCE_NUMBER")) {
      numbering.next += batch.length;
      numbering.doubt = undefined;
      return WRITTEN;
    }
    const refusal = refusalOf(code, `write to the topic "${target.topic}"`);
    if (OUT_OF_STEP.includes(errorName(code)) || (hadDoubt && refusal.kind === "rejected")) renumber(numbering);
    else if (refusal.kind === "rejected") numbering.doubt = undefined;
    return refusal;
  }

  /** Gives the partition's error code. */
  private async produce(target: Target, numbering: Numbering, batch: readonly KafkaRecord[]): Promise<number> {
    const { connection, topic, partition } = target;
    const {
      compression,
      options: { timeout },
    } = this;
    const producerId = numbering.producerId ?? (await this.enrol(numbering, connection));
    const sequences = new NumericMap([[`${topic}:${partition}`, numbering.next]]);
    // Retention counts from the timestamp. With the event's time, or an unset clock's, it would delete records at once.
    const timestamp = wallClock.isSet ? BigInt(wallClock.nowMs()) : NO_TIMESTAMP;
    const messages = batch.map(({ key, value }) => ({ topic, partition, key, value, timestamp }));
    numbering.doubt = { count: batch.length, positions: positionsOf(batch) };
    const settings = { compression, producerId, producerEpoch: numbering.epoch, sequences };
    const reply = await replyOf(produceV7.api.async(connection, ACKS_ALL, timeout, messages, settings));
    const result = typeof reply === "object" ? reply.responses[0]?.partitionResponses[0] : undefined;
    if (typeof reply !== "object" || !result) throw new Error("the broker's reply does not name the partition");
    this.throttledUntilMs = Math.max(this.throttledUntilMs, performance.now() + reply.throttleTimeMs);
    return result.errorCode;
  }
}
