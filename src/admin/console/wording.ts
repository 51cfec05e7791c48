// Figures in words, for both the console and `cygnet status`.
import type { SinkView, StatusView } from "./replies.ts";

export const amount = (count: number) => count.toLocaleString("en-US");
export const counted = (count: number, noun: string) => `${amount(count)} ${noun}${count === 1 ? "" : "s"}`;
export const perSecond = (rate: number) => `${amount(rate < 10 ? Math.round(10 * rate) / 10 : Math.round(rate))}/s`;

export function size(bytes: number): string {
  const [unit, factor] = bytes >= 1e9 ? ["GB", 1e9] : bytes >= 1e6 ? ["MB", 1e6] : ["KB", 1e3];
  return `${Number((bytes / factor).toFixed(1))} ${unit}`;
}

export function span(seconds: number): string {
  if (seconds < 120) return `${Math.round(seconds)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  if (seconds < 172_800) return `${Math.round(seconds / 3600)} h`;
  return seconds < 365 * 86_400 ? `${Math.round(seconds / 86_400)} days` : "over a year";
}

/** Both are the gateway's times, since the watcher's clock may differ. */
export const secondsBetween = (earlier: string, later: string) =>
  Math.max(0, (Date.parse(later) - Date.parse(earlier)) / 1000);

export function ago(time: string | undefined, now: string): string {
  if (time === undefined) return "none yet";
  const seconds = secondsBetween(time, now);
  return seconds < 1 ? "just now" : `${span(seconds)} ago`;
}

export function drainText({ queued, parked, secondsToDrain }: SinkView): string {
  if (queued + parked === 0) return "empty";
  if (secondsToDrain === undefined) return "not draining";
  return secondsToDrain === 0 ? "keeping up" : `drains in ${span(secondsToDrain)}`;
}

export function fullText({ channel: { blockedBy, secondsUntilFull } }: StatusView): string {
  if (blockedBy) return "not acknowledging";
  return secondsUntilFull === undefined ? "not filling" : `full in ${span(secondsUntilFull)}`;
}

export function deadLetterCount({ channel, sinks }: StatusView): number {
  return Object.values(sinks).reduce((sum, { dead }) => sum + dead, channel.deadLetters.unreadable);
}
