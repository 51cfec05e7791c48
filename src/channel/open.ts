import { errorText } from "../base/errors.ts";
import type { Log } from "../base/log.ts";
import { type Remote, startThread } from "../base/threads.ts";
import { Channel } from "./channel.ts";
import type { ChannelOptions } from "./options.ts";
import type { ChannelService, ServiceOptions } from "./service.ts";

/** The part of the configuration that the channel needs. */
interface ChannelConfig {
  channel: ChannelOptions;
  sinks: Record<string, { whenFull?: ChannelOptions["whenFull"] | undefined }>;
}

export interface OpenChannel {
  readonly channel: Channel;
  readonly file: Pick<Remote<ChannelService>, "backup">;
  /** Settles only if the channel's thread ends unasked. */
  readonly failed: Promise<Error>;
  /** Tells the channel whose backlogs it may discard from now on. */
  setSinks(config: ChannelConfig): Promise<void>;
  /** Merges what waits, and gives unused space back to the disk. */
  upkeep(isCancelled: () => boolean): Promise<void>;
  close(): Promise<void>;
}

/** Rounds of upkeep without a commit, after which the file and the WAL are shrunk. */
const IDLE_ROUNDS = 2;
const LEAVES_IT_QUIET = new Set(["read", "upkeepStep", "peek", "outlook", "letters", "parkedLanes", "state"]);

function sinksOf(config: ChannelConfig) {
  const sinks = Object.keys(config.sinks);
  const droppable = sinks.filter((sink) => (config.sinks[sink]?.whenFull ?? config.channel.whenFull) === "drop-oldest");
  return { sinks, droppable };
}

export async function openChannel(config: ChannelConfig, log: Log, isForCommand: boolean): Promise<OpenChannel> {
  const options: ServiceOptions = { channel: config.channel, ...sinksOf(config), isForCommand };
  const { remote, stop, failed } = await startThread<ChannelService>("channel", options);
  const channel = new Channel(remote.invoke, await remote.ledger());

  let loggedDamage = "";
  function logDamage(): void {
    for (const { time, text } of channel.ledger.damage.reports) {
      if (time + text > loggedDamage) log.error(`damage found at ${time}: ${text}`);
    }
    const latest = channel.ledger.damage.reports.at(-1);
    loggedDamage = latest ? latest.time + latest.text : "";
  }
  logDamage();

  let quietRounds = 0;
  let wasStuck = false;
  channel.watch((method) => {
    logDamage();
    if (!LEAVES_IT_QUIET.has(method) && !channel.blockedBy) quietRounds = 0;
  });

  return {
    channel,
    file: remote,
    failed,
    setSinks: (next) => remote.setSinks(sinksOf(next)),
    async upkeep(isCancelled) {
      // An idle gateway leaves its disk alone.
      if (quietRounds++ > IDLE_ROUNDS && !wasStuck && !channel.blockedBy) return;
      try {
        while (!isCancelled() && (await channel.store.upkeepStep()));
        while (!isCancelled() && (await remote.tidyStep(quietRounds > IDLE_ROUNDS)));
        wasStuck = false;
      } catch (error) {
        wasStuck = true;
        log.debug(`upkeep is put off: ${errorText(error)}`);
      }
    },
    async close() {
      await remote.close().finally(stop);
    },
  };
}
