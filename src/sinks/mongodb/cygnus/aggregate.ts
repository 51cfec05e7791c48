// One of STH-Comet's aggregate documents: the samples of one attribute, at one resolution, in one range of time.
import { type Document, Double } from "mongodb";
import type { Value } from "../../../event/event.ts";
import { stringifyJson } from "../../../event/json.ts";
import type { Resolution } from "./options.ts";

export interface Sample {
  sequence: number;
  offset: number;
  value: number | string;
}

/** `originLength` is how much of an ISO time the range keeps. */
const SCALES = {
  second: { range: "minute", originLength: 16, first: 0, count: 60 },
  minute: { range: "hour", originLength: 13, first: 0, count: 60 },
  hour: { range: "day", originLength: 10, first: 0, count: 24 },
  day: { range: "month", originLength: 7, first: 1, count: 31 },
  month: { range: "year", originLength: 4, first: 1, count: 12 },
} as const;

const YEAR_START = "0000-01-01T00:00:00Z";
const JAVA_DOUBLE = /^([+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?)[fd]?$/i;

/** For a time in ISO 8601: the start and the name of its range, and its offset in that. */
export function placeInRange(time: string, resolution: Resolution) {
  const { range, originLength } = SCALES[resolution];
  const origin = time.slice(0, originLength) + YEAR_START.slice(originLength);
  return { origin, range, offset: Number(time.slice(originLength + 1, originLength + 3)) };
}

/** Text that reads as a number is one. "NaN" and "Infinity" stay text, since one of them would ruin a year's sum. */
export function sampleValue(value: Value): number | string {
  const text = typeof value === "string" ? value : stringifyJson(value);
  const number = Number(JAVA_DOUBLE.exec(text.trim())?.[1]);
  return Number.isFinite(number) ? number : text;
}

/** The full-width forms are those that STH-Comet writes and turns back. A member's name can't be empty either. */
function occurKey(text: string): string {
  return text.toWellFormed().replaceAll("$", "\uff04").replaceAll(".", "\uff0e").replaceAll("\0", "\u2400") || " ";
}

interface Point {
  samples: number;
  numbers?: { sum: number; sum2: number; min: number; max: number };
  occur: Map<string, number>;
}

const NO_NUMBERS = { sum: 0, sum2: 0, min: Number.POSITIVE_INFINITY, max: Number.NEGATIVE_INFINITY };

function pointsOf(samples: readonly Sample[]): Map<number, Point> {
  const points = new Map<number, Point>();
  for (const { offset, value } of samples) {
    const point: Point = points.get(offset) ?? { samples: 0, occur: new Map() };
    points.set(offset, point);
    point.samples++;
    if (typeof value === "string") {
      const key = occurKey(value);
      point.occur.set(key, (point.occur.get(key) ?? 0) + 1);
    } else {
      const { sum, sum2, min, max } = point.numbers ?? NO_NUMBERS;
      point.numbers = {
        sum: sum + value,
        sum2: sum2 + value ** 2,
        min: Math.min(min, value),
        max: Math.max(max, value),
      };
    }
  }
  return points;
}

/** All the points of a new document. The first sample decides whether the empty ones are for numbers or for text. */
export function newPoints(resolution: Resolution, samples: readonly Sample[]): Document[] {
  const { first, count } = SCALES[resolution];
  const points = pointsOf(samples);
  const isNumeric = typeof samples[0]?.value === "number";
  return Array.from({ length: count }, (_, index) => {
    const { samples: sampleCount = 0, numbers, occur = new Map() } = points.get(first + index) ?? {};
    const doubles = Object.entries(numbers ?? (isNumeric ? NO_NUMBERS : {})).map(([name, n]) => [name, new Double(n)]);
    const texts = (!isNumeric || occur.size > 0) && { occur };
    return { offset: first + index, samples: sampleCount, ...Object.fromEntries(doubles), ...texts };
  });
}

/** The update that adds the samples to a document's points. */
export function pointChanges(resolution: Resolution, samples: readonly Sample[]): Document {
  const [$inc, $min, $max]: [Document, Document, Document] = [{}, {}, {}];
  for (const [offset, { samples: count, numbers, occur }] of pointsOf(samples)) {
    const point = `points.${offset - SCALES[resolution].first}`;
    $inc[`${point}.samples`] = count;
    for (const [key, times] of occur) $inc[`${point}.occur.${key}`] = times;
    if (!numbers) continue;
    $inc[`${point}.sum`] = new Double(numbers.sum);
    $inc[`${point}.sum2`] = new Double(numbers.sum2);
    $min[`${point}.min`] = new Double(numbers.min);
    $max[`${point}.max`] = new Double(numbers.max);
  }
  return Object.keys($min).length ? { $inc, $min, $max } : { $inc };
}
