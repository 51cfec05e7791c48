// One device: its values, its alarms, its past from a local store, and its latest events.
import { bind, currentSettings, type Settings } from "./address.ts";
import { get, type Page, type View } from "./api.ts";
import { chart } from "./chart.ts";
import { type Child, html, show } from "./dom.ts";
import { eventRow } from "./events.ts";
import { blank, choice, figures, heading, identity, pill, rows, valueText, when } from "./parts.ts";
import type { DeviceHistoryView, DeviceView, StatusView, TraceView } from "./replies.ts";
import { amount } from "./wording.ts";

/** A store and a backlog are searched for these, so they are asked for less often than the rest. */
const SLOW_REFRESH_MS = 10_000;
const MOST_CHARTS = 12;

function summaryOf(device: DeviceView, { alarms, time }: StatusView): Child {
  const names = ["entityId", "service", "servicePath", "origin"] as const;
  const own = alarms.filter(
    (alarm) => alarm.deviceType === device.entityType && names.every((name) => alarm[name] === device[name]),
  );
  const value = ([name, each]: [string, unknown]) =>
    html(
      "li",
      "",
      html("span", "dim", name),
      html("b", "", valueText(each)),
      when(device.measuredAt[name] ?? time, time),
    );
  return [
    html(
      "section",
      "card",
      html("div", "title", identity(device), device.silent ? pill("warn", "silent") : pill("good", "sending")),
      figures([
        ["last seen", when(device.lastSeen, time)],
        ["events", amount(device.events)],
      ]),
      own.map(({ alarm, since }) => html("p", "banner bad", `alarm ${alarm}, raised `, when(since, time))),
    ),
    html(
      "section",
      "card flush values",
      heading("Values", "and when each was measured"),
      rows(Object.entries(device.values).map(value), false),
    ),
  ];
}

export function deviceView(page: Page): View {
  const last = choice("Period", { "1d": "Last day", "1h": "Last hour", "7d": "Last week", "30d": "Last 30 days" });
  const [summary, note, charts, events] = [
    html("div", "pair"),
    html("span", "dim summary"),
    html("div", "pair"),
    html("section", "card flush"),
  ];
  const drawn = new Map<string, ReturnType<typeof chart>>();
  let asked = { address: "", atMs: 0 };

  function draw({ sink, series, partial, problem }: DeviceHistoryView): void {
    const all = Object.entries(series).slice(0, MOST_CHARTS);
    const origin = `From sink ${sink}${partial ? ", its latest 5,000 rows" : ""}${all.length > 0 ? "" : ": no numbers in this period"}.`;
    show(note, sink ? origin : (problem ?? "A local libsql sink would give charts here."));
    for (const [name] of all) if (!drawn.has(name)) drawn.set(name, chart(name, "", { startsAtZero: false }));
    charts.replaceChildren(...all.flatMap(([name]) => drawn.get(name)?.element ?? []));
    for (const [name, points] of all) {
      const values = points.map(([, value]) => value);
      drawn.get(name)?.draw(
        points.map(([ms]) => ms),
        [{ name, values, present: String(values.at(-1)) }],
      );
    }
  }

  async function showPast(device: Settings, now: string): Promise<void> {
    const { entityId, entityType, origin } = device;
    const [past, trace] = await Promise.all([
      get<DeviceHistoryView>("v1/devices/history", { ...device, last: last.value }),
      get<TraceView>("v1/trace", { entityId, entityType, search: "20000" }),
    ]);
    draw(past);
    const own = trace.events.filter(({ event }) => !origin || event.gateway === origin).reverse();
    const nothing = blank(
      "None is at hand",
      "An event that every store has taken is remembered only for a short while.",
    );
    show(
      events,
      heading("Latest events"),
      rows(
        own.map(({ event, sinks }) => eventRow(event, sinks, now)),
        nothing,
      ),
    );
  }

  return {
    element: html("div", "stack", summary, html("div", "toolbar", last, note), charts, events),
    tab: "devices",
    enter: bind({ last }, page.refresh),
    async update(status) {
      const { last: _, ...device } = currentSettings();
      const isOther = location.hash !== asked.address;
      if (isOther) for (const part of [summary, charts, events]) part.replaceChildren();
      if (isOther) drawn.clear();
      show(summary, summaryOf(await get<DeviceView>("v1/devices/one", device), status));
      if (!isOther && performance.now() < asked.atMs + SLOW_REFRESH_MS) return;
      asked = { address: location.hash, atMs: performance.now() };
      await showPast(device, status.time);
    },
  };
}
