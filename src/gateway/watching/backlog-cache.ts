import { type Clock, waitAtMost } from "../../base/clock.ts";
import type { Channel } from "../../channel/channel.ts";
import type { Outlook } from "../../channel/peeking.ts";

const FRESH_MS = 1000;
const PATIENCE_MS = 1000;

/** Status's one question to the channel's thread. It is asked sparingly, and a stuck disk doesn't hold status up. */
export class BacklogCache {
  private known: Outlook | undefined;
  private askedAtMs = 0;
  private askedAbout: string | undefined;
  private asking: Promise<void> | undefined;

  constructor(
    private readonly channel: Channel,
    private readonly clock: Clock,
  ) {}

  async outlook(): Promise<Outlook | undefined> {
    const { channel, clock } = this;
    const behind = [...channel.ledger.sinks].flatMap(([sink, { queued, parked }]) => (queued + parked ? [sink] : []));
    const isFresh = behind.join() === this.askedAbout && clock.monotonicMs() - this.askedAtMs < FRESH_MS;
    if (!isFresh) this.asking ??= this.ask(behind.join());
    if (this.asking) await waitAtMost(clock, PATIENCE_MS, this.asking);
    return this.known;
  }

  private async ask(about: string): Promise<void> {
    [this.askedAtMs, this.askedAbout] = [this.clock.monotonicMs(), about];
    // Status must work all the more when the channel does not.
    this.known = await this.channel.store.outlook().catch(() => undefined);
    this.asking = undefined;
  }
}
