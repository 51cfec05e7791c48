// What is wrong with a gateway, in words, for the console, `cygnet status` and a site's report to its hub.
import type { SinkView, StatusView } from "./replies.ts";
import { ago, amount, counted, secondsBetween, span } from "./wording.ts";

export interface Trouble {
  /** Events don't flow as they should. Otherwise it is only worth knowing. */
  isSerious: boolean;
  text: string;
  advice?: string;
  /** The notice stays until an operator has seen it. */
  dropped?: { sink: string; events: number };
  /** The console's view that has more about it. */
  view?: string;
}

/** A refusal that is older than this is history. */
const RECENT_SECONDS = 600;

function sinkTroubles(name: string, sink: SinkView, now: string): Trouble[] {
  const stuckAt = (eventId: string | undefined) => (eventId ? ` (first event: ${eventId})` : "");
  const waitSeconds = sink.nextRetryAt === undefined ? 0 : secondsBetween(now, sink.nextRetryAt);
  const retry = waitSeconds < 1 ? "It is retrying now." : `The next retry is in ${span(waitSeconds)}.`;
  const waiting = sink.queued + sink.parked;
  const kept =
    sink.whenFull === "block" ? "Its events are kept." : "Its oldest events are dropped whenever the channel is full.";
  const troubles: Trouble[] = sink.parkedDestinations.map(({ destination, reason, firstEventId }) => ({
    isSerious: true,
    text: `sink ${name} has parked ${destination}: ${reason ?? "not tried yet"}${stuckAt(firstEventId)}`,
    advice: `Mend that in the store, or take the event out with "cygnet skip". ${sink.state === "paused" ? "" : retry}`,
  }));
  if (sink.state === "waiting") {
    const text = `sink ${name} waits: ${sink.lastError}${stuckAt(sink.firstEventId)}`;
    troubles.unshift({ isSerious: true, text, advice: `${kept} ${retry}` });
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
    const advice = `${kept} It waits for "cygnet resume ${name}".`;
    troubles.unshift({ isSerious: false, text: `sink ${name} is paused`, advice });
  } else if (sink.state === "removed" && waiting > 0) {
    const text = `sink ${name} left the configuration with ${counted(waiting, "event")}`;
    troubles.push({ isSerious: false, text, advice: 'See "cygnet channel move" and "cygnet channel forget".' });
  }
  if (sink.droppedUnseen) {
    troubles.unshift({
      isSerious: true,
      text: `data is lost: the channel was full, and ${counted(sink.droppedUnseen, "event")} for sink ${name} had to go`,
      advice: `"whenFull" is "drop-oldest". This notice stays until it is seen: "cygnet channel seen ${name}".`,
      dropped: { sink: name, events: sink.droppedUnseen },
    });
  }
  return troubles;
}

function siteTroubles({ sites }: StatusView): Trouble[] {
  if (!sites) return [];
  const { total, offline, troubled } = sites;
  const some = (count: number, what: string) =>
    count > 0
      ? [{ isSerious: true, text: `${amount(count)} of ${counted(total, "site")} ${what}`, view: "sites" }]
      : [];
  return [...some(offline, "not connected"), ...some(troubled, "with troubles or alarms")];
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
  troubles.push(...siteTroubles(status));
  return troubles.sort((a, b) => Number(b.isSerious) - Number(a.isSerious));
}
