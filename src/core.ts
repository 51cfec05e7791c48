// The channel and the ways into it. A running gateway builds on this, and so do commands on a stopped one.
import { Activity } from "./admin/watching/activity.ts";
import { History } from "./admin/watching/history.ts";
import { Lookout } from "./admin/watching/lookout.ts";
import { Committer } from "./channel/committer.ts";
import { type OpenChannel, openChannel } from "./channel/open.ts";
import type { Config } from "./config/load.ts";
import { Traffic } from "./cygnus/admin/traffic.ts";
import { watchCygnusFiles } from "./cygnus/mappings/watcher.ts";
import { createDecoder } from "./formats/decoder.ts";
import { formatSpace, SourceIntake } from "./intake/intake.ts";
import type { Log } from "./log.ts";
import { Processing } from "./processing/processing.ts";
import { NamedQueries } from "./queries/queries.ts";
import { systemClock } from "./runtime/clock.ts";
import { messageKind } from "./sources/registry.ts";

export interface Core extends OpenChannel {
  readonly config: Config;
  readonly committer: Committer;
  readonly processing: Processing;
  readonly queries: NamedQueries;
  readonly intakes: ReadonlyMap<string, SourceIntake>;
  readonly traffic: Traffic;
  readonly activity: Activity;
  readonly history: History;
  readonly lookout: Lookout;
  /** Takes up edits to Cygnus's mapping files. */
  pollRuleFiles(): void;
}

function newEpoch(): string {
  return Buffer.from(crypto.getRandomValues(new Uint8Array(8))).toString("hex");
}

export async function openCore(config: Config, log: Log, isForCommand: boolean): Promise<Core> {
  const queries = await NamedQueries.open(config, log.child("queries"));
  const channelLog = log.child("channel");
  const opened = await openChannel(config, channelLog, isForCommand);
  const { channel } = opened;
  const { rules, gatewayId, redact } = config;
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
  await processing.configure(config, queries).catch(async (error: unknown) => {
    // A missing file must not keep anyone from looking into a stopped gateway.
    if (isForCommand) return;
    await opened.close();
    throw error;
  });
  const committer: Committer = new Committer({
    channel,
    clock,
    log: channelLog,
    commitIntervalMs,
    newEpoch,
    onStored,
    processor: processing,
  });
  const traffic = new Traffic();
  const parts = {
    channel,
    committer,
    processing,
    gatewayId,
    clock,
    redact,
    activity,
    onMessage: traffic.countMessage.bind(traffic),
  };
  const intakes = new Map<string, SourceIntake>();
  for (const [name, options] of Object.entries(config.sources)) {
    const state = await channel.store.state(formatSpace(name));
    const decoder = await createDecoder(options.inputs, messageKind(options), state);
    intakes.set(name, new SourceIntake(name, decoder, log.child(`source ${name}`), parts));
  }
  return {
    ...opened,
    close: () => queries.close().then(opened.close),
    config,
    committer,
    processing,
    queries,
    intakes,
    traffic,
    activity,
    history: new History(channel, activity, clock),
    lookout: new Lookout(channel, clock),
    pollRuleFiles: watchCygnusFiles(rules, log.child("rules")),
  };
}
