// Messy input, and what dedupe and a rollup should make of it, worked out from the whole with none of the product's code.
import { seededRandom } from "../support/basics.ts";

export const WINDOW_S = 60;
export const GRACE_S = 20;
export const RULES = [{ dedupe: { by: ["seq"], window: "1d" } }];
export const ROLLUPS = { minutely: { window: "60s", grace: "20s", closeAfter: "1d", to: ["cloud"] } };

export interface Sample {
  device: string;
  seq: number;
  seconds: number;
  /** In quarters, so that sums are exact in any order. */
  level: number;
}

/** In the order of sending, with resends, stragglers and gaps. The last one is far enough on to close the windows. */
export function samplesOf(device: string, count: number, seed: number): Sample[] {
  const random = seededRandom(seed);
  const samples: Sample[] = [];
  let now = Math.floor(random() * 100_000);
  for (let seq = 0; seq < count; seq++) {
    now += Math.floor(random() * (random() < 0.03 ? 400 : 12));
    const delay = random() < 0.25 ? Math.floor(random() * (random() < 0.5 ? 25 : 200)) : 0;
    samples.push({ device, seq, seconds: now - delay, level: Math.round(random() * 800 - 400) / 4 });
    if (random() < 0.15) samples.push(samples[Math.floor(random() * samples.length)]);
  }
  return [...samples, { device, seq: count, seconds: now + 1000, level: 0 }];
}

export function expectedOf(samples: Sample[]) {
  const unique = samples.filter((sample, index) => samples.findIndex(({ seq }) => seq === sample.seq) === index);
  const startOf = ({ seconds }: Sample) => Math.floor(seconds / WINDOW_S) * WINDOW_S;
  const closes = (closer: Sample, sample: Sample) => closer.seconds >= startOf(sample) + WINDOW_S + GRACE_S;
  const inTime = unique.filter((sample, index) => !unique.slice(0, index).some((earlier) => closes(earlier, sample)));
  const closed = inTime.filter((sample) => unique.some((other) => closes(other, sample)));
  const results = [...Map.groupBy(closed, startOf)].map(([start, members]) => {
    const levels = members.map(({ level }) => level);
    const sum = levels.reduce((a, b) => a + b);
    const last = members.toSorted((a, b) => a.seconds - b.seconds).at(-1).level;
    const [min, max, count] = [Math.min(...levels), Math.max(...levels), levels.length];
    return {
      start,
      min: min + 0,
      max: max + 0,
      avg: sum / count + 0,
      sum: sum + 0,
      count,
      last: last + 0,
      partial: false,
    };
  });
  results.sort((a, b) => a.start - b.start);
  return { stored: unique.map(({ seq }) => seq), late: unique.length - inTime.length, results };
}

export function resultOf(start: number, values) {
  const { level_min: min, level_max: max, level_avg: avg, level_sum: sum, level_count: count } = values;
  return { start, min, max, avg, sum, count, last: values.level_last, partial: values.partial };
}
