// The one workload of benchmarks and load tests: 1,000 devices of 10 kinds, each sending a small flat JSON body.
import { seededRandom } from "../test/support/basics.ts";

export const CLIENTS = 50;
export const IN_FLIGHT = 20;
export const DEVICES = 1000;
export const KINDS = 10;

/** The input that reads the workload's topics. */
export const standardInput = { match: "site/{entityType}/{entityId}", format: "json" };

const STATUSES = ["ok", "ok", "ok", "ok", "ok", "idle", "charging", "warning"];

/** Gives a function from a reading's number, counted from 0, to the reading. The devices take turns. */
export function standardReadings(seed = 1) {
  const random = seededRandom(seed);
  const noisy = (middle: number, spread: number, decimals: number) =>
    Math.round((middle + (random() - 0.5) * spread) * 10 ** decimals) / 10 ** decimals;
  return (index: number) => {
    const device = index % DEVICES;
    const entityType = `kind${device % KINDS}`;
    const entityId = `dev${device}`;
    const body = {
      seq: Math.floor(index / DEVICES),
      temperature: noisy(21, 10, 2),
      humidity: noisy(50, 30, 1),
      co2: noisy(800, 800, 0),
      battery: noisy(3.6, 1, 2),
      status: STATUSES[Math.floor(random() * STATUSES.length)],
    };
    return { topic: `site/${entityType}/${entityId}`, entityType, entityId, body };
  };
}
