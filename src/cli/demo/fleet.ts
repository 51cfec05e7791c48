// Made-up devices, whose values drift as real ones do.

export interface DemoDevice {
  entityType: string;
  entityId: string;
  read(): object;
}

/** A value that swings slowly around `middle`, with a little noise. */
function drifting(middle: number, swing: number, decimals: number): () => number {
  const phase = Math.random() * 2 * Math.PI;
  return () => {
    const wave = Math.sin(phase + Date.now() / 60_000) + (Math.random() - 0.5) / 10;
    return Number((middle + swing * wave).toFixed(decimals));
  };
}

const KINDS: [entityType: string, sensors: () => Record<string, () => unknown>][] = [
  ["Room", () => ({ temperature: drifting(21, 2, 1), humidity: drifting(45, 8, 0), co2: drifting(650, 200, 0) })],
  [
    "Pump",
    () => ({
      rpm: drifting(1450, 120, 0),
      pressure: drifting(4.2, 0.6, 2),
      status: () => (Math.random() < 0.05 ? "warning" : "running"),
    }),
  ],
  ["Meter", () => ({ power: drifting(3.5, 2, 2), voltage: drifting(230, 3, 1) })],
  ["Door", () => ({ open: () => Math.random() < 0.2, battery: drifting(3, 0.1, 2) })],
];

export function demoDevice(index: number): DemoDevice {
  const [entityType, makeSensors] = KINDS[index % KINDS.length] as (typeof KINDS)[number];
  const sensors = Object.entries(makeSensors());
  return {
    entityType,
    entityId: `demo-${entityType.toLowerCase()}-${Math.floor(index / KINDS.length) + 1}`,
    read: () => Object.fromEntries(sensors.map(([name, read]) => [name, read()])),
  };
}
