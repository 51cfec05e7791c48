// What a polling source promises. It only gathers: timers, back-off and health belong to sources/polling/scheduler.ts.
import type { Reading, Value } from "../event/event.ts";
import type { Message, StateChange } from "../event/message.ts";

/** What one poll of one device gave. */
export interface Gathered {
  readings?: Reading[];
  /** Bytes for the source's `inputs` to read. */
  message?: Message;
  /** Stored in the same commit as the readings. */
  state?: StateChange[];
  /** What could not be read, although the device answered. */
  problem?: string | undefined;
}

export interface PolledDevice {
  /** Unique within its source. Status and metrics show it. */
  readonly name: string;
  readonly everyMs: number;
  /** Rejects, within the source's own time-out, if the device gave nothing. Never called twice at once. */
  read(): Promise<Gathered>;
  /** For a device that pushes its values: what has come since the last `read`. Called when the source stops. */
  leftovers?(): Gathered;
}

/** A table for someone who is commissioning a site. */
export type Findings = Record<string, Value>[];

/** Connects at the first read, and again whenever it must. */
export interface Poller {
  readonly address: string;
  readonly devices: readonly PolledDevice[];
  /** The files that it was built from. A reload replaces the source if one has changed. */
  readonly files?: readonly string[];
  /** Shows the register at a place such as `holding:100` in every type and byte order. */
  showRegister?(place: string, unit: number | undefined): Promise<Findings>;
  /** Lists the nodes below this one, or below the top. */
  browse?(node: string | undefined): Promise<Findings>;
  /** Reads that are under way then reject. */
  close(): Promise<void>;
}

export interface PollerContext {
  readonly baseFolder: string;
  /** The source's stored state. Without it, this is a single look from a command, and nothing will be stored. */
  readonly state?: ReadonlyMap<string, string>;
}

export interface DeviceStatus {
  /** `partial`: it answers, but not for all its points. */
  state: "starting" | "ok" | "partial" | "failing";
  problem?: string | undefined;
  lastReadAt?: string | undefined;
  /** Set while it is left alone after failures. */
  nextTryAt?: string | undefined;
  /** Polls that were made, and those of them that gave nothing. */
  polls: number;
  failed: number;
  /** Polls left out because the one before was still under way. */
  skipped: number;
  /** Polls left out because the channel could not store them. */
  shed: number;
}
