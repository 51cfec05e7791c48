// A line chart over time, drawn by uPlot, which the page loads as a script of its own.
import type UPlot from "uplot";
import { html, show } from "./dom.ts";
import { heading } from "./parts.ts";

declare const uPlot: typeof UPlot;

export interface Series {
  name: string;
  /** One for each of the chart's times. */
  values: (number | null)[];
  present?: string;
}

const HEIGHT = 150;
const COLOURS = 6;

const compact = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 4 }).format;
const colourOf = (name: string) => () => getComputedStyle(document.body).getPropertyValue(`--${name}`);

function timeLabels(_plot: UPlot, ticks: number[], _axis: number, _space: number, stepSeconds: number): string[] {
  const clock = {
    hour: "2-digit",
    minute: "2-digit",
    second: stepSeconds < 60 ? "2-digit" : undefined,
    hourCycle: "h23",
  } as const;
  const { format } = new Intl.DateTimeFormat(
    "en-GB",
    stepSeconds < 86_400 ? clock : { day: "numeric", month: "short" },
  );
  return ticks.map((seconds) => format(1000 * seconds));
}

const lineColour = (index: number) => `line-${index % COLOURS}`;

/** `firstColour` keeps a sink's colour alike in charts that begin with other lines. */
export function chart(title: string, unit: string, { firstColour = 0, startsAtZero = true } = {}) {
  const [area, legend] = [html("div", { class: "chart", role: "img", "aria-label": title }), html("div", "legend")];
  let plot: UPlot | undefined;
  let shown: Series[] = [];

  function showLegend(index?: number | null): void {
    const key = ({ name, values, present }: Series, line: number) => {
      const text = typeof index === "number" ? String(values[index] ?? "–") : present;
      return html("span", "", html("i", lineColour(firstColour + line)), name, " ", html("b", "", text));
    };
    show(legend, shown.map(key));
  }

  function create(): UPlot {
    const line = { stroke: colourOf("line"), width: 1 };
    const axis = { stroke: colourOf("dim"), font: "11px system-ui", grid: line, ticks: { show: false } };
    const fromZero: UPlot.Range.Function = (_, _least, most) => uPlot.rangeNum(0, Math.max(1, most), 0.1, true);
    const lines = shown.map((_, index) => ({
      stroke: colourOf(lineColour(firstColour + index)),
      width: 2,
      spanGaps: true,
      points: { filter: (_: UPlot, line: number) => (shown[line - 1]?.values.length === 1 ? [0] : null), show: false },
    }));
    const options: UPlot.Options = {
      width: area.clientWidth,
      height: HEIGHT,
      legend: { show: false },
      cursor: { y: false, drag: { x: false } },
      scales: { y: startsAtZero ? { range: fromZero } : {} },
      axes: [
        { ...axis, size: 26, space: 80, values: timeLabels, grid: { show: false } },
        { ...axis, size: 46, values: (_, ticks) => ticks.map((tick) => compact(tick)) },
      ],
      series: [{}, ...lines],
      hooks: { setCursor: [({ cursor }) => showLegend(cursor.idx)] },
    };
    return new uPlot(options, [[], ...shown.map(() => [])], area);
  }

  new ResizeObserver(() => area.clientWidth > 0 && plot?.setSize({ width: area.clientWidth, height: HEIGHT })).observe(
    area,
  );
  return {
    element: html("section", "card", heading(title, unit), area, legend),
    draw(timesMs: number[], series: Series[]): void {
      const hasOtherLines = series.length !== shown.length;
      shown = series;
      if (hasOtherLines) plot?.destroy();
      if (hasOtherLines || !plot) plot = create();
      plot.setData([timesMs.map((ms) => ms / 1000), ...series.map(({ values }) => values)]);
      showLegend(plot.cursor.idx);
    },
  };
}
