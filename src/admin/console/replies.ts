// The admin API's replies, as the routes that give them declare them. Only types, so the browser loads none of it.
import type { Identity } from "../../event/event.ts";
import type { Status } from "../../gateway/status.ts";

export type { CommandStatus as CommandView } from "../../contracts/commands.ts";
export type { SiteStatus as SiteView } from "../../contracts/fleet.ts";
export type { ReplayResult as ReplayView } from "../../intake/replay.ts";
export type { BrowsePage as QueueView } from "../browse.ts";
export type { DeviceHistoryView, DevicesView, DeviceView } from "../device-routes.ts";
export type { Explanation as ExplanationView } from "../explaining.ts";
export type { ReplayOutcome as OutcomeView } from "../replay-outcome.ts";
export type { Sample as SampleView } from "../samples.ts";
export type { Trace as TraceView } from "../trace/trace.ts";
export type { HistoryView } from "../watch-routes.ts";
export type StatusView = Status;
export type SinkView = Status["sinks"][string];
export type SourceView = Status["sources"][string];
export type IdentityView = Identity & { origin?: string | undefined };
export type EventView = Identity & { eventId: string; time: string; attrs: Record<string, unknown> };

export interface LetterView {
  id: number;
  time: string;
  reason: string;
  sink?: string;
  event?: EventView;
  source?: string;
  message?: { topic?: string; path?: string; file?: string; body?: string; bodyBase64?: string };
}
