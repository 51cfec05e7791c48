import { ask, type Page, type View } from "./api.ts";
import { chart } from "./chart.ts";
import { chips, html, onButton, show } from "./dom.ts";
import { flow } from "./flow.ts";
import type { HistoryView, StatusView } from "./replies.ts";
import { amount, perSecond, type Trouble, troublesOf } from "./wording.ts";

const SINK_COLOURS = 5;
const MOST_RULES_SHOWN = 60;

function banner({ isSerious, text, advice }: Trouble): HTMLElement {
  return html("p", `banner ${isSerious ? "bad" : "warn"}`, text, advice && html("span", "", advice));
}

function charts(status: StatusView, { stepSeconds, acceptedPerSecond, sinks }: HistoryView): HTMLElement {
  const lines = Object.entries(status.sinks).map(([name, sink], index) => {
    const line = { name, colour: `colour-${1 + (index % SINK_COLOURS)}` };
    return {
      delivered: {
        ...line,
        values: sinks[name]?.deliveredPerSecond ?? [],
        present: perSecond(sink.deliveredPerSecond),
      },
      waiting: { ...line, values: sinks[name]?.waiting ?? [], present: amount(sink.queued + sink.parked) },
    };
  });
  const accepted = {
    name: "accepted",
    colour: "colour-0",
    values: acceptedPerSecond,
    present: perSecond(status.acceptedPerSecond),
  };
  return html(
    "div",
    "pair",
    chart("Throughput", "events a second", stepSeconds, [accepted, ...lines.map(({ delivered }) => delivered)]),
    chart(
      "Backlog",
      "events waiting",
      stepSeconds,
      lines.map(({ waiting }) => waiting),
    ),
  );
}

function rules({ ruleHits }: StatusView): HTMLElement | false {
  const hits = Object.entries(ruleHits).sort(([, a], [, b]) => b - a);
  const left = hits.length - MOST_RULES_SHOWN;
  const heading = html(
    "h3",
    "",
    "Rules ",
    html("span", "dim", `hits since the start${left > 0 ? `; ${left} more not shown` : ""}`),
  );
  const items = hits.slice(0, MOST_RULES_SHOWN).map(([name, count]): [string, string] => [name, amount(count)]);
  return hits.length > 0 && html("section", "card", heading, chips(items));
}

export function overview(page: Page): View {
  const element = html("div", "stack");
  onButton(element, (action, sink) =>
    page.act(async () => {
      await ask("POST", `v1/sinks/${encodeURIComponent(sink)}/${action}`);
      return undefined;
    }),
  );
  return {
    element,
    async update(status) {
      const history = await ask<HistoryView>("GET", "v1/history");
      const troubles = html("div", "troubles", troublesOf(status).map(banner));
      show(element, troubles, flow(status), charts(status, history), rules(status));
    },
  };
}
