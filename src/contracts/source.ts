// What a source gets from the gateway. Sources move bytes and acknowledgements, and know no format and no sink.

import type { Log } from "../base/log.ts";
import type { Replica } from "../base/replica.ts";
import type { Reading, Via } from "../event/event.ts";
import type { Decoded, Message, Refusal, Reply, StateChange } from "../event/message.ts";
import type { Commands } from "./commands.ts";
import type { Fleet } from "./fleet.ts";
import type { DeviceStatus } from "./polling.ts";

export interface Receipt {
  /** How many events the message gave, before the rules. */
  readonly accepted: number;
  /** For MQTT sources to publish. */
  readonly replies?: readonly Reply[] | undefined;
}

export { NotAccepting } from "../event/message.ts";

/** A part of a file that its source has already decoded. */
export interface DecodedPart extends Decoded {
  unreadable?: { message: Message; reason: string }[] | undefined;
}

/**
 * The way into the channel. A promise resolves once the commit is synced, and only then may the sender be
 * acknowledged. Calls are stored, and resolve, in the order they were made, with two exceptions: `offer` keeps no order,
 * and a message with a `clientId` and no state may overtake the calls that wait for another client's large message.
 */
export interface Intake {
  /**
   * For senders that wait (MQTT). An unreadable message becomes a dead letter, and a full or failing disk only makes
   * the call take longer. Rejects, with NotAccepting, only when the gateway stops, or with `canWait` false as
   * soon as the channel is blocked. With `mayLinger`, for what nobody waits for, it may share a later sync.
   */
  submit(message: Message, state?: readonly StateChange[], canWait?: boolean, mayLinger?: boolean): Promise<Receipt>;
  /** For senders that can be told no (HTTP). Rejects with a Refusal or NotAccepting, having stored nothing. */
  offer(message: Message): Promise<Receipt>;
  /** Like `submit`, for a message that the source itself can't pass on, such as an oversized one. */
  submitRefused(message: Message, refusal: Refusal, state?: readonly StateChange[]): Promise<Receipt>;
  /**
   * Like `submit`, for a source that streams. `part.state` is the source's own. Also rejects with a Refusal of kind
   * `tooLarge` if the part exceeds what this channel can take in one commit; nothing of it is stored then.
   */
  submitPart(part: DecodedPart, mayLinger?: boolean): Promise<Receipt>;
  /** Like `submit`, with no message. Without a `clientId` it follows every earlier call. */
  remember(state: readonly StateChange[], clientId?: string): Promise<void>;
  /** Changes state out of turn, even in a full channel. For removals that waiting calls may need for their room. */
  forget(state: readonly StateChange[]): Promise<void>;
  /** Records how far other cygnets' streams had come at another replica, so that their repeats are dropped here too. */
  recall(marks: readonly Via[]): Promise<void>;
  /**
   * Says whether a site has older events still to come, which keeps its windows open. Say it on each connection before
   * the first event, and true when the link is cut. False counts once all that was submitted before is synced.
   */
  backlog(site: string, isToCome: boolean): Promise<void>;
  /** Shows a reading to the alarms, such as a sign of life from a site. It is neither stored nor counted. */
  observe(reading: Reading): Promise<void>;
  /** Counts a message that was turned away before it reached the intake, and logs it sparingly. */
  countRefused(reason: string): void;
  /** Counts a message that could not be taken and that its sender won't repeat: by default one of QoS 0. */
  countShed(what?: string): void;
  /** False while too many messages or bytes wait for their commit. Stop reading until `room` resolves. */
  readonly hasRoom: boolean;
  room(): Promise<void>;
  /** Why commits can't be made at present, as when the channel is full. */
  readonly blockedBy: string | undefined;
}

export interface SourceContext {
  readonly name: string;
  /** Relative paths start here. */
  readonly baseFolder: string;
  readonly replica: Replica;
  readonly log: Log;
  readonly intake: Intake;
  readonly commands: Commands;
  /** For a broker: how much of the channel it may fill with sessions and messages for subscribers. */
  channelShare(): number;
  /** This source's state changes so far, as they stood when the source started. */
  readonly state: ReadonlyMap<string, string>;
}

export interface BrokerStatus {
  clients: number;
  /** The persistent ones. */
  sessions: number;
  retained: number;
  /** Messages for subscribers, counted once for each. `discarded` counts from the start. */
  waiting: number;
  discarded: number;
  storedBytes: number;
}

export interface SourceStatus {
  broker?: BrokerStatus | undefined;
  /** False turns /readyz to 503. */
  ready: boolean;
  /** Where it listens, or what it reads. */
  address: string;
  problem?: string | undefined;
  /** By name, for a source that polls. */
  devices?: Record<string, DeviceStatus>;
}

export interface Source<Options = unknown> {
  status(): SourceStatus;
  /** Only on a source that sites link to. */
  readonly fleet?: Fleet;
  /** True has a reload replace it, even if its options are the same. */
  hasEditedFiles?(): boolean;
  /** Takes up other options of the same type with no connection dropped, or gives false, having changed nothing, to be replaced. */
  update?(options: Options): boolean;
  /**
   * Stops taking messages, sends the acknowledgements of those in flight, and disconnects. When the gateway stops, it
   * settles every pending intake call within a few seconds. At a reload they take as long as the channel is blocked.
   */
  stop(): Promise<void>;
}
