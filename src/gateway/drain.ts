// Empties a gateway, so that its work can pass to others. It stays up afterwards, idle: a service manager would start
// a process that ended again, with the old number of replicas.

import { systemClock as clock, sleep, waitAtMost } from "../base/clock.ts";
import { errorText } from "../base/errors.ts";
import { replicaText } from "../base/replica.ts";
import { sourceDescriptor } from "../config/sources.ts";
import { checkOwner, releaseChannel } from "./membership.ts";
import type { GatewayParts } from "./parts.ts";
import { sourceContext } from "./source-context.ts";

export interface DrainStatus {
  state: "stopping" | "delivering" | "handingOver" | "drained";
  replica: string;
  /** By sink, for those that have any. */
  waiting: Record<string, number>;
  /** They stay in the channel. */
  deadLetters: number;
  /** What holds it up. */
  problem: string | undefined;
}

const POLL_MS = 100;
const RETRY_MS = 1000;
const LONGEST_REPLY_MS = 1000;

export class Drain {
  private state: DrainStatus["state"] | undefined;
  private problem: string | undefined;
  private running: Promise<void> | undefined;

  constructor(private readonly gateway: GatewayParts) {}

  get hasBegun(): boolean {
    return this.state !== undefined;
  }

  status(): DrainStatus | undefined {
    if (this.state === undefined) return undefined;
    const { config, channel } = this.gateway.core;
    const { sinks, letters } = channel.ledger;
    const problem = this.problem ?? channel.blockedBy ?? this.sinkProblem();
    return {
      state: this.state,
      replica: replicaText(config.replica),
      waiting: Object.fromEntries(this.backlogs()),
      deadLetters: sinks.values().reduce((sum, { dead }) => sum + dead, letters.unreadable),
      problem: this.state === "drained" ? undefined : problem && config.redact(problem),
    };
  }

  /** Begins unless it has, and gives the status once it is done or a moment has passed. */
  async request(): Promise<DrainStatus | undefined> {
    const { channel, config } = this.gateway.core;
    if (!this.running) await checkOwner(channel, config);
    this.running ??= this.run();
    await waitAtMost(clock, LONGEST_REPLY_MS, this.running);
    return this.status();
  }

  private async run(): Promise<void> {
    const { core, log, sources, sinks } = this.gateway;
    this.state = "stopping";
    log.info("draining: the sources stop, and stay so until the next start");
    await sources.stop();
    // The command has opened a stopped gateway's channel.
    await this.persist(async () => sinks.current.size === 0 && (await sinks.start()));
    await this.persist(() => this.forEachSource("finish"));
    await this.persist(() => core.processing.closeWindows());
    this.state = "delivering";
    // The next owner may write at once, so an entity's order holds only if all of this has arrived before.
    while (this.backlogs().length > 0 && !this.gateway.isStopping) {
      for (const runner of sinks.current.values()) runner.hurry();
      await sleep(clock, POLL_MS);
    }
    this.state = "handingOver";
    await this.persist(() => this.forEachSource("handOver"));
    await this.persist(() => releaseChannel(core.channel));
    if (this.gateway.isStopping) return;
    this.state = "drained";
    log.info("drained: it can now be stopped, and started as any replica");
  }

  /** Does nothing once the gateway stops, so no step follows one that was left undone. */
  private async persist(step: () => Promise<unknown>): Promise<void> {
    while (!this.gateway.isStopping) {
      try {
        await step();
        this.problem = undefined;
        return;
      } catch (error) {
        this.problem = errorText(error);
        this.gateway.log.warnRarely("drain", `the drain waits: ${this.problem}`);
        await sleep(clock, RETRY_MS);
      }
    }
  }

  private async forEachSource(step: "finish" | "handOver"): Promise<void> {
    const { config, intakes } = this.gateway.core;
    for (const [name, options] of Object.entries(config.sources)) {
      const intake = intakes.get(name);
      if (!intake) continue;
      // Its state is whole only once the commits before this one are.
      await intake.remember([]);
      const context = await sourceContext(this.gateway.core, name, intake, this.gateway.log);
      await sourceDescriptor(options)
        [step]?.(options, context)
        .catch((error: unknown) => {
          throw new Error(`source "${name}": ${errorText(error)}`);
        });
    }
  }

  private backlogs(): [sink: string, events: number][] {
    const { sinks } = this.gateway.core.channel.ledger;
    return [...sinks].flatMap(([name, { queued, parked }]) => (queued + parked > 0 ? [[name, queued + parked]] : []));
  }

  private sinkProblem(): string | undefined {
    if (this.state !== "delivering") return undefined;
    for (const [name] of this.backlogs()) {
      const state = this.gateway.sinks.current.get(name)?.status().state;
      if (!state)
        return `sink "${name}" is no longer configured: see "cygnet channel move" and "cygnet channel forget"`;
      if (state !== "ok") return `sink "${name}" is ${state}`;
    }
    return undefined;
  }
}
