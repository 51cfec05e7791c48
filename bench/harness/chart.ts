import { shown } from "./report.ts";

const WIDTH = 720;
const LONGEST_BAR = 620;
const ROW_HEIGHT = 54;
const TOP = 40;
// The chart has no background, so these have to be legible on white and on near-black.
const INK = "#737d89";
const ACCENT = "#2f81f7";

const escaped = (text: string) => text.replace(/[&<>]/g, (character) => `&#${character.charCodeAt(0)};`);

/** Horizontal bars from zero, as SVG. The first one stands out. */
export function barChart(title: string, bars: [label: string, value: number][], footnote: string) {
  const most = Math.max(...bars.map(([, value]) => value));
  const height = TOP + bars.length * ROW_HEIGHT + 22;
  const rows = bars.flatMap(([label, value], index) => {
    const y = TOP + index * ROW_HEIGHT;
    const width = Math.max(1, Math.round((value / most) * LONGEST_BAR));
    return [
      `<text y="${y + 14}">${escaped(label)}</text>`,
      `<rect y="${y + 21}" width="${width}" height="22" fill="${index === 0 ? ACCENT : INK}"/>`,
      `<text x="${width + 8}" y="${y + 37}" font-weight="600">${shown(value)}</text>`,
    ];
  });
  const size = `width="${WIDTH}" height="${height}" viewBox="0 0 ${WIDTH} ${height}"`;
  const look = `font-family="system-ui, sans-serif" font-size="15" fill="${INK}"`;
  const parts = [
    `<title>${escaped(title)}</title>`,
    `<text y="20" font-size="17" font-weight="600">${escaped(title)}</text>`,
    ...rows,
    `<text y="${height - 6}" font-size="13">${escaped(footnote)}</text>`,
  ];
  return `<svg xmlns="http://www.w3.org/2000/svg" role="img" ${size} ${look}>\n  ${parts.join("\n  ")}\n</svg>\n`;
}
