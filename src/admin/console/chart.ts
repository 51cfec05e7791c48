// A line chart. Its text is HTML, so that it keeps its size when the drawing stretches.
import { html, svg } from "./dom.ts";
import { span } from "./wording.ts";

export interface Series {
  name: string;
  /** A class that gives its colour. */
  colour: string;
  values: number[];
  present: string;
}

const [WIDTH, HEIGHT] = [600, 100];
const WINDOWS_SECONDS = [60, 120, 300, 900];

const compact = new Intl.NumberFormat("en-US", { notation: "compact", maximumFractionDigits: 1 }).format;

/** A round figure at or above the highest value, whose half is whole too. */
function ceilingOf(highest: number): number {
  const magnitude = 10 ** Math.floor(Math.log10(Math.max(1, highest)));
  return magnitude * ([2, 4, 6, 8].find((factor) => factor * magnitude >= highest) ?? 10);
}

export function chart(title: string, unit: string, stepSeconds: number, series: Series[]): HTMLElement {
  const knownSeconds = stepSeconds * Math.max(0, ...series.map(({ values }) => values.length - 1));
  const seconds = WINDOWS_SECONDS.find((each) => each >= knownSeconds) ?? knownSeconds;
  const top = ceilingOf(Math.max(0, ...series.flatMap(({ values }) => values)));

  function drawing({ colour, values }: Series) {
    const x = (index: number) => (WIDTH * (1 - ((values.length - 1 - index) * stepSeconds) / seconds)).toFixed(1);
    const line = values.map((value, index) => `${x(index)},${(HEIGHT * (1 - value / top)).toFixed(1)}`).join(" ");
    const area = `${x(0)},${HEIGHT} ${line} ${WIDTH},${HEIGHT}`;
    return (
      values.length > 1 &&
      svg("g", { class: colour }, svg("polygon", { points: area }), svg("polyline", { points: line }))
    );
  }

  const grid = [0, HEIGHT / 2, HEIGHT].map((y) => svg("line", { x1: 0, x2: WIDTH, y1: y, y2: y }));
  const frame = { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", role: "img", "aria-label": title };
  const labels = (axis: string, texts: string[]) =>
    html(
      "div",
      axis,
      texts.map((text) => html("span", "", text)),
    );
  const key = ({ name, colour, present }: Series) =>
    html("span", "", html("i", colour), name, " ", html("b", "", present));
  return html(
    "section",
    "card",
    html("h3", "", title, " ", html("span", "dim", unit)),
    html(
      "div",
      "chart",
      labels("y-axis", [top, top / 2, 0].map(compact)),
      svg("svg", frame, grid, series.map(drawing).reverse()),
      labels("x-axis", [`${span(seconds)} ago`, "now"]),
    ),
    html("div", "legend", series.map(key)),
  );
}
