import type { Log } from "../base/log.ts";
import { sourceDescriptor } from "../config/sources.ts";
import type { Intake, SourceContext } from "../contracts/source.ts";
import { sourceSpace } from "../intake/submissions.ts";
import type { Core } from "./core.ts";

/** The part of the channel that all brokers together may fill. */
const BROKERS_PART = 1 / 8;

export async function sourceContext(core: Core, name: string, intake: Intake, log: Log): Promise<SourceContext> {
  const { baseFolder, replica } = core.config;
  const state = await core.channel.store.state(sourceSpace(name));
  // Kept for as long as the configuration is, since a broker asks at each message.
  let share = { config: undefined as unknown, bytes: 0 };
  function channelShare(): number {
    const { config } = core;
    if (share.config === config) return share.bytes;
    const brokers = Object.values(config.sources).filter((options) => sourceDescriptor(options).isBroker);
    share = { config, bytes: (BROKERS_PART * config.channel.maxBytes) / Math.max(1, brokers.length) };
    return share.bytes;
  }
  return {
    name,
    baseFolder,
    replica,
    log: log.child(`source ${name}`),
    intake,
    state,
    commands: core.commands,
    channelShare,
  };
}
