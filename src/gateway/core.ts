// The channel and the ways into it. A running gateway builds on this, and so do commands on a stopped one.

import { systemClock } from "../base/clock.ts";
import { errorText } from "../base/errors.ts";
import type { Log } from "../base/log.ts";
import { wallClock } from "../base/wall-clock.ts";
import { Committer } from "../channel/committer.ts";
import { EPOCH_SPACE } from "../channel/epochs.ts";
import { type OpenChannel, openChannel } from "../channel/open.ts";
import type { Config } from "../config/load.ts";
import { sinksAimedAt } from "../config/loops.ts";
import { openQueries } from "../config/queries.ts";
import { sourceDescriptor } from "../config/sources.ts";
import type { SourceIntake } from "../intake/intake.ts";
import { LargeMessages } from "../intake/large-messages.ts";
import { Loops } from "../intake/loops.ts";
import { Processing } from "../processing/processing.ts";
import type { NamedQueries } from "../queries/queries.ts";
import { CommandStore } from "./commands/store.ts";
import { Intakes } from "./intakes.ts";
import { lastWriteMs, OwnClock } from "./own-clock.ts";
import { asksAlike, hasSameSinkNames } from "./reload/changes.ts";
import { Activity } from "./watching/activity.ts";
import { BacklogCache } from "./watching/backlog-cache.ts";
import { History } from "./watching/history.ts";
import { Traffic } from "./watching/traffic.ts";

export interface Core extends OpenChannel {
  /** A reload replaces it and `queries`, so ask for them anew each time. */
  readonly config: Config;
  readonly committer: Committer;
  readonly ownClock: OwnClock;
  readonly processing: Processing;
  readonly queries: NamedQueries;
  readonly intakes: ReadonlyMap<string, SourceIntake>;
  readonly commands: CommandStore;
  readonly loops: Loops;
  readonly traffic: Traffic;
  readonly activity: Activity;
  readonly history: History;
  readonly backlogCache: BacklogCache;
  /** Puts another configuration in force in one step, or rejects having changed nothing. Starts and stops nothing. */
  configure(next: Config): Promise<void>;
}

export async function openCore(first: Config, log: Log, isForCommand: boolean): Promise<Core> {
  let config = first;
  let queries = await openQueries(config, log.child("queries"));
  const channelLog = log.child("channel");
  const writtenAtMs = lastWriteMs(config.channel.path);
  const opened = await openChannel(config, channelLog, isForCommand);
  const { channel } = opened;
  const ownClock = await OwnClock.open(wallClock, channel, log.child("clock"), writtenAtMs);
  ownClock.setWait(config.clock.wait);
  const clock = systemClock;
  const commitIntervalMs = config.channel.commitInterval;
  const activity = new Activity();
  const onStored = activity.stored.bind(activity);
  const processing = await Processing.open(config, {
    channel,
    channelBytes: config.channel.maxBytes,
    clock,
    log: log.child("processing"),
    commit: (submission) => committer.commit(submission, { canWait: true }, undefined),
    copyFolder: `${config.channel.path}.enrich`,
  });
  let isConfigured = true;
  await processing.configure(config, queries).catch(async (error: unknown) => {
    // A missing file must not keep anyone from looking into a stopped gateway.
    isConfigured = false;
    if (isForCommand) return;
    await opened.close();
    throw error;
  });
  const commands = await CommandStore.open(channel, () => config, log.child("commands"));
  const loops = new Loops((await channel.store.state(EPOCH_SPACE)).keys(), {
    readsTopics: (name) => !!config.sources[name] && sourceDescriptor(config.sources[name]).messageKind === "topic",
    sinksAimedAt: (name) => sinksAimedAt(config, name),
  });
  const committer: Committer = new Committer({
    channel,
    clock,
    log: channelLog,
    commitIntervalMs,
    newEpoch: () => loops.noteEpoch(ownClock.newEpoch()),
    onStored,
    processor: processing,
  });
  const traffic = new Traffic();
  const parts = {
    channel,
    committer,
    processing,
    loops,
    gatewayId: config.gatewayId,
    clock,
    redact: (text: string) => config.redact(text),
    activity,
    onMessage: traffic.countMessage.bind(traffic),
  };
  const large = new LargeMessages(parts, channelLog);
  await large.open({ resumes: isConfigured });
  const intakes = new Intakes(parts, large, log);
  (await intakes.prepare(config))();

  async function configure(next: Config): Promise<void> {
    const swapIntakes = await intakes.prepare(next);
    const nextQueries = asksAlike(config, next) ? queries : await openQueries(next, log.child("queries"));
    await processing.configure(next, nextQueries);
    // Nothing is awaited from here on, so no message meets a mixture of the two.
    swapIntakes();
    // A backlog can be moved only between sinks that share no epoch, and a name that comes back needs fresh marks.
    if (!hasSameSinkNames(config, next)) committer.startEpoch();
    opened.setSinks(next).catch((error: unknown) => channelLog.error(errorText(error)));
    if (nextQueries !== queries) void queries.close();
    parts.gatewayId = next.gatewayId;
    ownClock.setWait(next.clock.wait);
    [config, queries] = [next, nextQueries];
    commands.reconsider();
  }

  return {
    ...opened,
    close() {
      commands.close();
      return queries.close().then(opened.close);
    },
    get config() {
      return config;
    },
    get queries() {
      return queries;
    },
    committer,
    ownClock,
    processing,
    commands,
    loops,
    intakes: intakes.current,
    traffic,
    activity,
    history: new History(channel, activity, clock),
    backlogCache: new BacklogCache(channel, clock),
    configure,
  };
}
