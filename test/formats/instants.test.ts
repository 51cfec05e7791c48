import assert from "node:assert/strict";
import { test } from "node:test";
import { instantFromMs, instantToMs } from "../../src/event/time.ts";
import { seededRandom } from "../support/basics.ts";

test("instants agree with Date, whatever was converted before", () => {
  const random = seededRandom(9);
  let ms = 0;
  for (let round = 0; round < 20_000; round++) {
    const reachMs = [0, 3, 2500, 1e12][Math.floor(random() * 4)];
    ms = (reachMs === 1e12 ? 0 : ms) + Math.round((random() - 0.5) * reachMs);
    const instant = new Date(ms).toISOString();
    assert.equal(instantFromMs(ms), instant);
    assert.equal(instantToMs(random() < 0.5 ? instant : instant.replace("Z", "999Z")), ms);
  }
});
