import { get, type Page, post, type View } from "./api.ts";
import { chart } from "./chart.ts";
import { html, onButton, show } from "./dom.ts";
import { firstSteps } from "./first-steps.ts";
import { flow } from "./flow.ts";
import { chips, heading, identity, link, pill, rows, toDevice, when } from "./parts.ts";
import type { HistoryView, StatusView } from "./replies.ts";
import { type Trouble, troublesOf } from "./troubles.ts";
import { amount, perSecond } from "./wording.ts";

const MOST_RULES_SHOWN = 60;
const MOST_ALARMS_SHOWN = 20;

function banner({ isSerious, text, advice, dropped, view }: Trouble): HTMLElement {
  const seen = dropped && html("button", { name: "seen", value: JSON.stringify(dropped) }, "I have seen this");
  const words = html("p", "", view ? link(view, {}, text) : text, advice && html("span", "", advice));
  return html("div", `banner ${isSerious ? "bad" : "warn"}`, words, seen);
}

function alarms({ alarms: active, time }: StatusView): HTMLElement | false {
  const items = active.slice(0, MOST_ALARMS_SHOWN).map((each) => {
    const device = { ...each, entityType: each.deviceType };
    return html(
      "li",
      "",
      identity(device, toDevice(device)),
      html("div", "", pill("bad", each.alarm)),
      when(each.since, time),
    );
  });
  const note = active.length > items.length && `the first ${items.length} of ${amount(active.length)}`;
  return items.length > 0 && html("section", "card flush", heading("Active alarms", note), rows(items, false));
}

function rules({ ruleHits }: StatusView): HTMLElement | false {
  const hits = Object.entries(ruleHits).sort(([, a], [, b]) => b - a);
  const left = hits.length - MOST_RULES_SHOWN;
  const note = `hits since the start${left > 0 ? `; ${left} more not shown` : ""}`;
  const items = hits.slice(0, MOST_RULES_SHOWN).map(([name, count]): [string, string] => [name, amount(count)]);
  return hits.length > 0 && html("section", "card", heading("Rules", note), chips(items));
}

export function overview(page: Page): View {
  const [above, below] = [html("div", "stack"), html("div", "stack")];
  const throughput = chart("Throughput", "events a second");
  const backlog = chart("Backlog", "events waiting", { firstColour: 1 });
  onButton(above, (action, value) =>
    page.act(async () => {
      if (action === "seen") await post("v1/channel/seen", JSON.parse(value));
      else await post(`v1/sinks/${encodeURIComponent(value)}/${action}`);
      return undefined;
    }),
  );

  function draw(status: StatusView, { stepSeconds, acceptedPerSecond, sinks }: HistoryView): void {
    const timesMs = acceptedPerSecond.map(
      (_, index, { length }) => Date.parse(status.time) - 1000 * stepSeconds * (length - 1 - index),
    );
    const each = Object.entries(status.sinks);
    throughput.draw(timesMs, [
      { name: "accepted", values: acceptedPerSecond, present: perSecond(status.acceptedPerSecond) },
      ...each.map(([name, sink]) => ({
        name,
        values: sinks[name]?.deliveredPerSecond ?? [],
        present: perSecond(sink.deliveredPerSecond),
      })),
    ]);
    backlog.draw(
      timesMs,
      each.map(([name, sink]) => ({
        name,
        values: sinks[name]?.waiting ?? [],
        present: amount(sink.queued + sink.parked),
      })),
    );
  }

  return {
    element: html("div", "stack", above, html("div", "pair", throughput.element, backlog.element), below),
    async update(status) {
      const [history, steps] = await Promise.all([get<HistoryView>("v1/history"), firstSteps(status)]);
      show(
        above,
        html("div", "troubles", troublesOf(status).map(banner)),
        html("div", "stack", steps, alarms(status)),
        flow(status),
      );
      draw(status, history);
      show(below, rules(status));
    },
  };
}
