// Following one event through the sinks, and looking into one sink's queue.
import { bind, currentSettings } from "./address.ts";
import { get, type Page, type View } from "./api.ts";
import { type Child, html, show } from "./dom.ts";
import { attributeChips, blank, field, heading, identity, link, pager, pill, rows, searchBox, when } from "./parts.ts";
import type { EventView, QueueView, TraceView } from "./replies.ts";
import { counted } from "./wording.ts";

type Traced = TraceView["events"][number];

const TONES: Record<string, string> = { delivered: "good", queued: "warn", parked: "bad", dead: "bad" };
const EVENT_ID = /^.+-\d+$/;
const PAGE_EVENTS = "50";

export function eventRow(event: EventView, sinks: Record<string, { state: string }>, now: string): HTMLElement {
  const states = Object.entries(sinks).map(([sink, { state }]) => pill(TONES[state] ?? "", `${sink}: ${state}`));
  const content = html("div", "letter", attributeChips(event), html("div", "route", states));
  return html("li", "", identity(event, ["events", { search: event.eventId }]), content, when(event.time, now));
}

function eventCard({ event, source, rules, sinks }: Traced): HTMLElement {
  const place = ([sink, { state, destination, reason, letterId }]: [string, Traced["sinks"][string]]) => {
    const why = destination ?? reason;
    return html(
      "div",
      "route",
      pill(TONES[state] ?? "", `${sink}: ${state}`),
      letterId ? link("dead-letters", { search: event.eventId }, why) : why,
    );
  };
  return html(
    "article",
    "card",
    html("div", "title", identity(event, ["devices", { search: event.entityId }]), html("code", "dim", event.eventId)),
    field("Measured", event.time),
    field(source ? `Received by source ${source}` : "Received", event.receivedAt),
    field("Attributes", attributeChips(event)),
    field("Rules", rules.join(" → ") || "none applies"),
    field("In each sink", Object.entries(sinks).map(place)),
  );
}

export function eventsView(page: Page): View {
  const search = searchBox("An event's id, or a device's");
  const result = html("div", "stack");

  async function find(wanted: string): Promise<Child> {
    const byEvent = EVENT_ID.test(wanted) ? await get<TraceView>("v1/trace", { eventId: wanted }) : undefined;
    const { events, notes } = byEvent?.events.length
      ? byEvent
      : await get<TraceView>("v1/trace", { entityId: wanted, search: "100000" });
    const cards =
      events.length > 0
        ? events.toReversed().map(eventCard)
        : html("div", "card", blank("Not found", "It is neither waiting nor a dead letter."));
    return [cards, notes.map((note) => html("p", "dim", `Note: ${note}.`))];
  }

  return {
    element: html("div", "stack", html("div", "toolbar", search), result),
    enter: bind({ search }, page.refresh),
    async update() {
      const wanted = currentSettings().search;
      const hint = "Give an id, or follow a link from a device, a queue's count or a dead letter.";
      show(result, wanted ? await find(wanted) : html("div", "card", blank("Follow a reading", hint)));
    },
  };
}

export function queueView(page: Page): View {
  const entityId = searchBox("A device's id, with * for any text");
  const [title, list, pages] = [html("div", "summary"), html("div", "card flush"), html("div", "buttons")];
  return {
    element: html("div", "stack", html("div", "toolbar", title, entityId), list, pages),
    tab: "events",
    enter: bind({ entityId }, page.refresh),
    async update({ sinks, time }) {
      const settings = currentSettings();
      const { sink = "", from: after } = settings;
      const query = { entityId: settings.entityId, after, limit: PAGE_EVENTS };
      const { events, nextAfter } = await get<QueueView>(`v1/sinks/${encodeURIComponent(sink)}/events`, query);
      const { queued = 0, parked = 0 } = sinks[sink] ?? {};
      show(title, heading(`Waiting for ${sink}`, `${counted(queued + parked, "event")}, oldest first`));
      const nothing = blank(
        nextAfter ? "None on this page" : "Nothing waits",
        settings.entityId && "The filter takes a whole id.",
      );
      show(
        list,
        rows(
          events.map(({ event, state }) => eventRow(event, { [sink]: { state } }, time)),
          nothing,
        ),
      );
      show(pages, pager("queue", settings, nextAfter));
    },
  };
}
