// The admin API's replies, as the routes that give them declare them. Only types, so the browser loads none of it.
import type { Identity } from "../../event/event.ts";
import type { Status } from "../../gateway/status.ts";

export type { Identity as IdentityView } from "../../event/event.ts";
export type { DeviceHistoryView, DevicesView, DeviceView } from "../device-routes.ts";
export type { Explanation as ExplanationView } from "../explaining.ts";
export type { HistoryView } from "../watch-routes.ts";
export type StatusView = Status;
export type SinkView = Status["sinks"][string];
export type SourceView = Status["sources"][string];

export interface LetterView {
  id: number;
  time: string;
  reason: string;
  sink?: string;
  event?: Identity & { eventId: string; attrs: Record<string, { value: unknown }> };
  source?: string;
  message?: { topic?: string; path?: string; file?: string; body?: string; bodyBase64?: string };
}
