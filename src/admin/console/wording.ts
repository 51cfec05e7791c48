// Figures and troubles in words, for both the console and `cygnet status`.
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

export interface Trouble {
  /** Events don't flow as they should. Otherwise it is only worth knowing. */
  isSerious: boolean;
  text: string;
  advice?: string;
}

/** A refusal that is older than this is history. */
const RECENT_SECONDS = 600;

function sinkTroubles(name: string, sink: SinkView, now: string): Trouble[] {
  const stuckAt = (eventId: string | undefined) => (eventId ? ` (first event: ${eventId})` : "");
  const waitSeconds = sink.nextRetryAt === undefined ? 0 : secondsBetween(now, sink.nextRetryAt);
  const retry = waitSeconds < 1 ? "It is retrying now." : `The next retry is in ${span(waitSeconds)}.`;
  const waiting = sink.queued + sink.parked;
  const troubles: Trouble[] = sink.parkedDestinations.map(({ destination, reason, firstEventId }) => ({
    isSerious: true,
    text: `sink ${name} has parked ${destination}: ${reason ?? "not tried yet"}${stuckAt(firstEventId)}`,
    advice: `Mend that in the store, or take the event out with "cygnet skip". ${sink.state === "paused" ? "" : retry}`,
  }));
  if (sink.state === "waiting") {
    const text = `sink ${name} waits: ${sink.lastError}${stuckAt(sink.firstEventId)}`;
    troubles.unshift({ isSerious: true, text, advice: `Its events are kept. ${retry}` });
  } else if (sink.state === "rejecting") {
    const advice = 'They are kept as dead letters. Mend the cause, and see "cygnet dead-letters replay".';
    troubles.unshift({ isSerious: true, text: `sink ${name} has all its events rejected: ${sink.lastError}`, advice });
  } else if (sink.state === "rationed") {
    const text = `sink ${name} has spent what its budget allows for now, and ${counted(waiting, "event")} wait`;
    troubles.unshift({
      isSerious: false,
      text,
      advice: 'Urgent events still go. Send less, or raise "budget.maxBytes".',
    });
  } else if (sink.state === "paused") {
    const advice = `Its events are kept until "cygnet resume ${name}".`;
    troubles.unshift({ isSerious: false, text: `sink ${name} is paused`, advice });
  } else if (sink.state === "removed" && waiting > 0) {
    const text = `sink ${name} left the configuration with ${counted(waiting, "event")}`;
    troubles.push({ isSerious: false, text, advice: 'See "cygnet channel move" and "cygnet channel forget".' });
  }
  return troubles;
}

export function troublesOf(status: StatusView): Trouble[] {
  const { channel, clock, time } = status;
  const troubles: Trouble[] = [];
  if (channel.blockedBy) {
    const advice = "Senders are held back. This ends by itself once the channel can be written again.";
    troubles.push({ isSerious: true, text: `not acknowledging: ${channel.blockedBy}`, advice });
  }
  for (const report of channel.damage?.reports ?? []) {
    troubles.push({ isSerious: false, text: `damage found at ${report.time}: ${report.text}` });
  }
  if (clock.state !== "set") {
    const held = clock.waitSeconds
      ? `Events are held back for up to ${span(clock.waitSeconds)}.`
      : "Events go on with wrong times.";
    troubles.push({ isSerious: !clock.waitSeconds, text: `the clock is not set: it says ${time}`, advice: held });
  } else if (clock.uncorrected > 0) {
    troubles.push({
      isSerious: false,
      text: `${counted(clock.uncorrected, "event")} went out with the time of a wrong clock`,
    });
  }
  if (status.reload?.error) {
    const text = `a reload was refused: ${status.reload.error.replace(/\n\s*/g, " ")}`;
    troubles.push({ isSerious: false, text, advice: "The gateway runs on as it was. Mend the file, and reload." });
  }
  for (const [sink, { hash, problem }] of Object.entries(status.hubRules ?? {})) {
    const advice = hash ? "The last good ones stay in force." : 'Until then only the other entries of "rules" apply.';
    const text = problem
      ? `the rules from the hub of sink ${sink} are refused: ${problem}`
      : `no rules have come from the hub of sink ${sink}`;
    if (problem || !hash) troubles.push({ isSerious: !hash, text, advice });
  }
  if (status.reload?.needsRestart.length) {
    troubles.push({ isSerious: false, text: `a restart is needed to change ${status.reload.needsRestart.join(", ")}` });
  }
  for (const [name, { ready, problem, lastRefusal }] of Object.entries(status.sources)) {
    if (problem) troubles.push({ isSerious: !ready, text: `source ${name}: ${problem}` });
    if (!lastRefusal || secondsBetween(lastRefusal.time, time) > RECENT_SECONDS) continue;
    const text = `source ${name} refused a message ${ago(lastRefusal.time, time)}: ${lastRefusal.reason}`;
    troubles.push({ isSerious: false, text });
  }
  for (const [name, sink] of Object.entries(status.sinks)) troubles.push(...sinkTroubles(name, sink, time));
  return troubles.sort((a, b) => Number(b.isSerious) - Number(a.isSerious));
}
