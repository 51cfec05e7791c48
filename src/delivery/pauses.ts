// An operator's pause is kept in the channel, so that it outlasts a restart.
import type { Channel } from "../channel/channel.ts";

const SPACE = "paused";

export async function pausedSinks({ store }: Channel): Promise<Set<string>> {
  return new Set((await store.state(SPACE)).keys());
}

export function storePause({ store }: Channel, sink: string, isPaused: boolean): Promise<void> {
  return store.note([{ space: SPACE, key: sink, value: isPaused ? "paused" : null }]);
}
