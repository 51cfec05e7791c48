import assert from "node:assert/strict";
import { test } from "node:test";
import { range, SLOW, startHub, startSite } from "../hub/rig.ts";
import { until } from "../support/basics.ts";
import { valuesOf } from "./live.ts";

const START_MS = Date.UTC(2025, 5, 1);

/** One a second, from `from` on. */
const readings = (from: number, count: number, level: number) =>
  range(from, count).map((second) => ({ level, time: new Date(START_MS + second * 1000) }));

test("a hub's windows are whole and apart when live events overtake a site's backlog", SLOW, async () => {
  const rollups = { r: { window: "10m", grace: "0s", closeAfter: "3s", functions: ["avg", "count"], to: ["store"] } };
  await using hub = await startHub({ rollups, alarms: { high: { raise: "level > 50" } } });
  await using slow = await startSite("plant-7", hub.port, {
    sink: { order: "live-first", batch: { size: 300, timeout: "20ms" }, maxBytesPerSecond: "200KB" },
  });
  await using other = await startSite("plant-8", hub.port);
  const ofType = (type: string) => hub.events().filter(({ entityType }) => entityType === type);
  const shown = (type: string, site: string) =>
    ofType(type).flatMap((event) => (event.gateway === site ? [Object.values(valuesOf(event)).join()] : []));

  await hub.siteWhere("plant-7", (site) => site.connected);
  await hub.stop("SIGKILL");
  await slow.post("Tank/x1", readings(0, 5900, 10));
  await other.post("Tank/x1", readings(0, 600, 90));
  await slow.waitsWith(/./);
  await hub.start();
  await slow.post("Tank/x1", readings(5900, 700, 10));

  await until("every window", () => ofType("Tank_r").length >= 12, 120_000);
  const times = ofType("Tank").flatMap(({ gateway, time }) => (gateway === "plant-7" ? [time] : []));
  assert.notDeepEqual(times, times.toSorted(), "live events overtook the backlog");
  assert.deepEqual(shown("Tank_r", "plant-7"), Array(11).fill("10,600,false"));
  assert.deepEqual(shown("Tank_r", "plant-8"), ["90,600,false"]);
  assert.deepEqual([shown("Alarm", "plant-7"), shown("Alarm", "plant-8")], [[], ["high,true,Tank"]]);
  assert.equal((await hub.status()).processing.rollups.r.late, 0);
});
