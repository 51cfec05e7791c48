import type { Log } from "../base/log.ts";
import type { Shortage } from "./appending.ts";
import type { Channel } from "./channel.ts";

/** With this much free, the channel does not count as full, whatever a larger message needs. */
const AMPLE_BYTES = 128_000;
/** With this much free, small messages are still taken. */
const SMALL_BYTES = 32_000;

export const fitsSmall = ({ freeBytes }: Shortage) => freeBytes >= SMALL_BYTES;
export const isAmple = ({ freeBytes }: Shortage) => freeBytes >= AMPLE_BYTES;
export const fullReason = (isDisk: boolean) =>
  isDisk ? "the channel's disk is full" : 'the channel is full ("channel.maxBytes")';

/** Why the committer is not acknowledging, and what it is waiting for. */
export class Blockage {
  /** Whether nothing is stored for now. If not, the channel is so nearly full that only small messages fit. */
  isTotal = false;
  private shortage: Shortage | undefined;
  private isLogged = false;

  constructor(
    private readonly channel: Channel,
    private readonly log: Log,
  ) {}

  /** The room that a commit of that many messages must find, however small it is. One of none only looks for room. */
  wantedBytes(messages: number): number {
    const { shortage } = this;
    return !shortage || (messages > 0 && fitsSmall(shortage)) ? 0 : Math.min(shortage.wantedBytes, AMPLE_BYTES);
  }

  begin(reason: string, isTotal: boolean, shortage = this.shortage): void {
    // A full channel that drains slowly blocks and opens many times a second.
    this.isLogged ||= this.log.warnRarely(reason, `not acknowledging: ${reason}`);
    this.channel.blockedBy = reason;
    this.isTotal = isTotal;
    this.shortage = shortage;
  }

  end(): void {
    if (this.isLogged) this.log.info("accepting again");
    this.isLogged = false;
    this.isTotal = false;
    this.channel.blockedBy = undefined;
    this.shortage = undefined;
  }
}
