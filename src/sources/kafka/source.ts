// Reads this replica's share of the partitions. Each record's offset is stored in the commit that holds its events.

import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { systemClock as clock } from "../../base/clock.ts";
import { isShareOf } from "../../base/replica.ts";
import { NotAccepting, type Source, type SourceContext, type SourceStatus } from "../../contracts/source.ts";
import { kafkaErrorText } from "../../protocols/kafka/connection.ts";
import { errorName } from "../../protocols/kafka/errors.ts";
import { Cluster, demandSuccess, type Fetched, type Partition, type Report } from "./cluster.ts";
import { marksBefore } from "./look-back.ts";
import type { KafkaSourceOptions } from "./options.ts";
import { heldBy, offsetChange, otherHolder, startingOffset, storedOffsets } from "./ownership.ts";
import { recordsFrom } from "./records.ts";

/** Between rounds it looks for new partitions and leaders, and reports its offsets. */
const ROUND_MS = 5000;
const RETRY_MS = 1000;
/** A group forgets an offset that is not reported again, by default after a week. */
const RENEW_MS = 600_000;
/** How long status tells of records that were gone. */
const GAP_SHOWN_MS = 86_400_000;

class KafkaSource implements Source {
  private readonly stopping = new AbortController();
  /** Of the next record to fetch. All before it are stored, or wait for their commit. */
  private readonly offsets: Map<string, number>;
  /** The partitions that the group has been told are this replica's. */
  private readonly held = new Set<string>();
  private cluster: Cluster;
  /** Commits end in order, so this one stands for all. */
  private lastCommit: Promise<unknown> = Promise.resolve();
  private problems: string[] = ["it is connecting"];
  private isReady = false;
  private hasFailed = false;
  private isFirstLook: boolean;
  private renewedAtMs = Number.NEGATIVE_INFINITY;
  private gap: { text: string; untilMs: number } | undefined;

  constructor(
    private readonly options: KafkaSourceOptions,
    private readonly context: SourceContext,
  ) {
    this.offsets = storedOffsets(context.state);
    this.isFirstLook = this.offsets.size === 0;
    this.cluster = new Cluster(options, context.baseFolder);
    void this.run();
  }

  status(): SourceStatus {
    const { topics, brokers } = this.options;
    const gap = this.gap && this.gap.untilMs > clock.monotonicMs() ? this.gap.text : undefined;
    const address = `${topics.join(", ")} at ${brokers.join(", ")} (partitions held: ${this.held.size})`;
    return { ready: this.isReady, address, problem: this.problems[0] ?? gap };
  }

  /** The inputs are the intake's business. */
  update(next: KafkaSourceOptions): boolean {
    return isDeepStrictEqual({ ...next, inputs: [] }, { ...this.options, inputs: [] });
  }

  async stop(): Promise<void> {
    this.stopping.abort();
    this.cluster.close();
    await this.lastCommit.catch(() => {});
  }

  private async run(): Promise<void> {
    const { signal } = this.stopping;
    while (!signal.aborted) {
      const problems: string[] = [];
      const startedMs = clock.monotonicMs();
      try {
        const partitions = await this.survey(problems);
        this.show(problems, true);
        const byLeader = Map.groupBy(partitions, ({ leader }) => leader);
        const untilMs = clock.monotonicMs() + (problems.length > 0 ? RETRY_MS : ROUND_MS);
        const reading = [...byLeader.values()].map((own) =>
          this.read(own, untilMs, problems).catch((error: unknown) => this.note(error, problems)),
        );
        await Promise.all(reading);
        await this.lastCommit;
        if (problems.length > 0) this.show(problems, true);
      } catch (error) {
        this.note(error, problems);
        this.show(problems, false);
      }
      // A link that has gone silent would otherwise be used again.
      if (this.hasFailed) this.cluster.close();
      if (this.hasFailed && !signal.aborted) this.cluster = new Cluster(this.options, this.context.baseFolder);
      this.hasFailed = false;
      const restMs = startedMs + RETRY_MS - clock.monotonicMs();
      await sleep(Math.max(0, restMs), undefined, { signal }).catch(() => {});
    }
  }

  private note(error: unknown, problems: string[]): void {
    // The offsets in memory are now ahead of the channel's, and must never be reported.
    if (error instanceof NotAccepting) void this.stop();
    this.hasFailed = true;
    problems.push(kafkaErrorText(error));
  }

  private show(problems: readonly string[], isReady: boolean): void {
    if (this.stopping.signal.aborted) return;
    const { log } = this.context;
    if (problems[0] !== undefined) log.warnRarely("kafka", problems[0]);
    else if (this.problems.length > 0) log.info(`reading ${this.status().address}`);
    Object.assign(this, { problems: [...problems], isReady });
  }

  /** Gives the partitions to read. No commit is under way, so the offsets that it reports are those of the channel. */
  private async survey(problems: string[]): Promise<Partition[]> {
    const found = await this.cluster.partitions();
    problems.push(...found.problems);
    const own = found.partitions.filter(({ index }) => isShareOf(this.context.replica, index));
    // The partitions that it holds need no group to go on.
    if (own.length > 0) await this.claim(own, problems).catch((error: unknown) => this.note(error, problems));
    else this.isFirstLook = false;
    return own.filter(({ id }) => this.held.has(id));
  }

  private async claim(own: readonly Partition[], problems: string[]): Promise<void> {
    const { replica } = this.context;
    const reports = await this.cluster.reports(own);
    const mustRenew = clock.monotonicMs() > this.renewedAtMs + RENEW_MS;
    const claims: (Partition & Report)[] = [];
    const note = heldBy(replica);
    const skipsHistory = this.isFirstLook && reports.size === 0 && this.options.startAt === "latest";
    for (const partition of own) {
      const { id } = partition;
      const report = reports.get(id);
      const holder = otherHolder(report, replica);
      if (holder) {
        this.held.delete(id);
        problems.push(
          `${id} waits until replica ${holder} hands it over: run "cygnet drain --replica ${holder}" there`,
        );
        continue;
      }
      try {
        const offset = await this.adopt(partition, report, skipsHistory);
        claims.push({ ...partition, offset, note });
      } catch (error) {
        this.note(error, problems);
      }
    }
    const isNews = ({ id, offset }: Partition & Report) =>
      mustRenew || reports.get(id)?.offset !== offset || reports.get(id)?.note !== note;
    this.stopping.signal.throwIfAborted();
    await this.cluster.report(claims.filter(isNews));
    for (const { id } of claims) this.held.add(id);
    if (mustRenew) this.renewedAtMs = clock.monotonicMs();
    this.isFirstLook = false;
  }

  /** Gives the offset to go on from, once the channel has it. */
  private async adopt(partition: Partition, report: Report | undefined, skipsHistory: boolean): Promise<number> {
    const { intake, log, replica } = this.context;
    const stored = this.offsets.get(partition.id);
    const known = startingOffset(stored, report);
    if (stored !== undefined && known === stored) return stored;
    const offset = known ?? (await this.cluster.boundary(partition, skipsHistory ? "latest" : "earliest"));
    if (report?.note === heldBy(replica)) {
      log.warn(`this channel has no offset for ${partition.id}, which was not handed over: going on from the group's`);
    }
    // Any other offset was set with Kafka's tools, by someone who may want the records again.
    const isInherited = report?.note.startsWith("cygnet") && this.options.lookBack > 0;
    if (isInherited) await intake.recall(await marksBefore(this.cluster, partition, offset, this.options.lookBack));
    await this.moveTo(partition, offset);
    return offset;
  }

  private moveTo({ id }: Partition, offset: number): Promise<unknown> {
    this.stopping.signal.throwIfAborted();
    this.offsets.set(id, offset);
    return this.track(this.context.intake.remember(offsetChange(id, offset)));
  }

  private track(commit: Promise<unknown>): Promise<unknown> {
    commit.catch(() => this.stopping.abort());
    this.lastCommit = commit;
    return commit;
  }

  /** Reads from one leader. It fetches while the commit of the fetch before runs, and is never further ahead. */
  private async read(partitions: Partition[], untilMs: number, problems: string[]): Promise<void> {
    let queue = partitions;
    while (queue.length > 0 && clock.monotonicMs() < untilMs) {
      const earlier = this.lastCommit;
      const fetched = await this.cluster.fetch(queue.map((each) => ({ ...each, offset: this.offsetOf(each) })));
      await earlier;
      const [idle, served]: [Partition[], Partition[]] = [[], []];
      for (const partition of queue) {
        const reply = fetched.get(partition.id);
        try {
          if (reply) await this.take(partition, reply);
          (reply?.records?.length ? served : idle).push(partition);
        } catch (error) {
          this.note(error, problems);
        }
      }
      // A busy partition must not fill every reply.
      queue = [...idle, ...served];
    }
  }

  private offsetOf({ id }: Partition): number {
    return this.offsets.get(id) ?? 0;
  }

  private async take(partition: Partition, fetched: Fetched): Promise<void> {
    if (errorName(fetched.errorCode) === "OFFSET_OUT_OF_RANGE") return await this.crossGap(partition);
    demandSuccess(fetched.errorCode, `read ${partition.id}`);
    const { intake } = this.context;
    const { id, topic } = partition;
    const { records, next } = recordsFrom(fetched, this.offsetOf(partition));
    for (const { offset, key, value: body } of records) {
      if (!intake.hasRoom) await intake.room();
      this.stopping.signal.throwIfAborted();
      const address = key?.length ? `${topic}/${key}` : topic;
      this.track(intake.submit({ kind: "topic", address, body }, offsetChange(id, offset + 1)));
      this.offsets.set(id, offset + 1);
    }
    if (next > this.offsetOf(partition)) void this.moveTo(partition, next);
  }

  private async crossGap(partition: Partition): Promise<void> {
    const offset = this.offsetOf(partition);
    const earliest = await this.cluster.boundary(partition, "earliest");
    const text =
      earliest > offset
        ? `Kafka deleted ${earliest - offset} records of ${partition.id} before they were read (offsets ${offset} to ` +
          `${earliest - 1}): raise the topic's retention`
        : `${partition.id} now ends before offset ${offset}, so it was made anew or cut: reading it from its start`;
    this.context.log.error(text);
    this.gap = { text, untilMs: clock.monotonicMs() + GAP_SHOWN_MS };
    await this.moveTo(partition, earliest);
  }
}

export function startKafkaSource(options: KafkaSourceOptions, context: SourceContext): Source {
  return new KafkaSource(options, context);
}
