// Sources, the channel and sinks, side by side.
import { type Child, html } from "./dom.ts";
import { figures, heading, link, pill } from "./parts.ts";
import type { SinkView, SourceView, StatusView } from "./replies.ts";
import { ago, amount, drainText, fullText, perSecond, size, span } from "./wording.ts";

const TONES: Record<string, string> = {
  ok: "good",
  waiting: "bad",
  rejecting: "bad",
  parked: "bad",
  rationed: "warn",
  paused: "warn",
};

/** The dashed line between two cards, which moves while events do. */
const wire = (rate: number, isBroken: boolean) =>
  html("div", `wire ${isBroken ? "broken" : rate > 0 ? "moving" : ""}`, html("span", "", perSecond(rate)));

const title = (name: string, type: string | undefined, state: Child) =>
  html("div", "title", heading(name, type), state);

function sourceNode(name: string, source: SourceView, now: string): HTMLElement {
  const card = html(
    "article",
    { class: "card", "aria-label": `source ${name}` },
    title(name, source.type, source.ready ? pill("good", "ready") : pill("bad", "not ready")),
    figures([
      ["messages", amount(source.messages)],
      ["refused", source.refused > 0 && amount(source.refused)],
      ["last", ago(source.lastMessageAt, now)],
    ]),
    html("div", "foot dim", source.address),
  );
  return html("div", "node", card, wire(source.messagesPerSecond, !source.ready));
}

function sinkNode(name: string, sink: SinkView): HTMLElement {
  const { state, queued, parked, dead, dropped, oldestSeconds = 0 } = sink;
  const button = (action: string, label: string) => html("button", { name: action, value: name }, label);
  const card = html(
    "article",
    { class: "card", "aria-label": `sink ${name}` },
    title(name, sink.type, pill(TONES[state] ?? "", state)),
    figures([
      ["delivered", amount(sink.delivered)],
      ["queued", queued > 0 ? link("queue", { sink: name }, amount(queued)) : "0"],
      ["parked", parked > 0 && link("queue", { sink: name }, amount(parked))],
      ["dead", dead > 0 && link("dead-letters", { search: name }, amount(dead))],
      ["dropped", dropped > 0 && amount(dropped)],
      ["oldest", oldestSeconds > 1 && span(oldestSeconds)],
      ["this month", sink.link && size(sink.link.monthBytes)],
    ]),
    html(
      "div",
      "foot",
      html("span", "dim", drainText(sink)),
      (state === "waiting" || state === "parked") && button("resume", "Retry now"),
      state === "paused" ? button("resume", "Resume") : state !== "removed" && button("pause", "Pause"),
    ),
  );
  const isCut = state === "waiting" || state === "paused";
  return html("div", "node", wire(isCut ? 0 : sink.deliveredPerSecond, isCut), card);
}

function channelCard(status: StatusView): HTMLElement {
  const { blockedBy, bytes, maxBytes, backlogBytes = 0, freeBytes = 0 } = status.channel;
  const share = blockedBy ? 1 : backlogBytes / Math.max(1, backlogBytes + freeBytes);
  return html(
    "article",
    { class: "card channel", "aria-label": "channel" },
    title("channel", undefined, blockedBy ? pill("bad", "blocked") : pill("good", "accepting")),
    html("p", "headline", perSecond(status.acceptedPerSecond).replace("/s", ""), " ", html("span", "dim", "events/s")),
    html(
      "div",
      "",
      html("progress", { value: share.toFixed(3), max: 1, class: share > 0.8 ? "bad" : "", "aria-label": "how full" }),
      html("div", "foot", html("span", "dim", `${size(bytes)} of ${size(maxBytes)}`), html("b", "", fullText(status))),
    ),
    figures([
      ["accepted", amount(status.accepted)],
      ["filtered", amount(status.filtered)],
    ]),
  );
}

export function flow(status: StatusView): HTMLElement {
  const sources = Object.entries(status.sources).map(([name, source]) => sourceNode(name, source, status.time));
  const sinks = Object.entries(status.sinks).map(([name, sink]) => sinkNode(name, sink));
  const column = (name: string, nodes: Child) =>
    html("section", name.toLowerCase(), html("h2", "", name), html("div", "nodes", nodes));
  return html("div", "flow", column("Sources", sources), column("Buffer", channelCard(status)), column("Sinks", sinks));
}
