// Commands: messages for devices, which the gateway keeps until a source has passed them on or they expire.
import type { Expiry } from "../base/expiry.ts";

export interface CommandRequest {
  id?: string | undefined;
  /** For a hub: the site whose gateway is to pass it on. */
  site?: string | undefined;
  topic: string;
  payload: Uint8Array;
  expiresInMs: number;
  /** Who sent it, for the log. */
  sender: string;
  /** The source that it came in by. */
  source?: string | undefined;
}

export interface Command extends Pick<CommandRequest, "site" | "topic" | "payload" | "source"> {
  readonly id: string;
  readonly expiry: Expiry;
  /** Undefined while it must wait for a set clock. At 0 or less it must never be sent. */
  remainingMs(): number | undefined;
}

export type CommandOutcome = "delivered" | "expired" | "refused";

export interface CommandStatus {
  id: string;
  state: "queued" | CommandOutcome;
  reason?: string | undefined;
  site?: string | undefined;
  topic: string;
  sender: string;
  acceptedAt: string;
}

/** Whether a source passes a command on. `ifNoOther` leaves it to the sources that say `yes`, if there are any. */
export type Carries = "yes" | "no" | "ifNoOther";

export interface CommandCarrier {
  /** Called in the order of acceptance, once the command is synced. */
  offer(command: Command): void;
  /** It is settled, or has expired. */
  withdraw(command: Command): void;
}

export interface Commands {
  /**
   * Resolves once it is synced. A known id changes nothing, and gives that command's status. Rejects with NotAccepting
   * if too many commands wait, or the channel can't be written.
   */
  submit(request: CommandRequest): Promise<CommandStatus>;
  get(id: string): CommandStatus | undefined;
  /** Whether `commands.allow` lets a command reach this gateway's devices on that topic. */
  allows(topic: string): boolean;
  /** Offers the source all that wait for it, and then each new one, until the returned function is called. */
  attach(source: string, carrier: CommandCarrier): () => void;
  /** What became of it at that source. `delivered` overrides any other outcome, also when it comes late. */
  settle(id: string, source: string, outcome: CommandOutcome, reason?: string): void;
  /** Calls back at each change of a command's state, until the returned function is called. */
  watch(watcher: (status: CommandStatus) => void): () => void;
}
