import assert from "node:assert/strict";
import { test } from "node:test";
import { folderWith } from "../config/support.ts";
import { seededRandom } from "../support/basics.ts";
import { runCygnet } from "../support/gateway.ts";
import { prepare, sendAcrossKills, valuesOf } from "./live.ts";

const SLOW = { timeout: 300_000 };
const START_MS = Date.UTC(2025, 5, 1);
const HOUR_S = 3600;

const RULES = [
  {
    dedupe: { by: ["seq"], window: "1d" },
    compute: { cm: "level * 100", used: "delta(total)", flow: "round(rate(total) * 3600, 3)" },
  },
];
const ALARMS = { high: { raise: "level > 4", clear: "level < 3", for: "2h", to: ["cloud"] } };

/** With resends, stragglers and resets. Each reading is an hour or more after the last, so no timer runs out. */
function samplesOf(device: string, seed: number) {
  const random = seededRandom(seed);
  const samples = [];
  let [hours, total] = [-2000, 1000];
  for (let seq = 0; seq < 200; seq++) {
    hours += 1 + Math.floor(random() * 2);
    total = random() < 0.05 && total > 100 ? 2 : total + Math.floor(random() * 50);
    const seconds = (hours - (random() < 0.1 ? 5.5 : 0)) * HOUR_S;
    samples.push({ device, seq, seconds, total, level: 2 + Math.floor(random() * 20) / 4 });
    if (random() < 0.15) samples.push(samples[Math.floor(random() * samples.length)]);
  }
  return samples;
}

/** Worked out from the whole input, with none of the product's code. */
function expectedOf(samples) {
  const unique = [...new Set(samples)];
  const inOrder = unique.filter((each, index) =>
    unique.slice(0, index).every(({ seconds }) => seconds <= each.seconds),
  );
  const values = unique.map((sample) => {
    const { seq, total, level, seconds } = sample;
    const before = inOrder[inOrder.indexOf(sample) - 1];
    const plain = { seq, total, level, cm: level * 100 };
    if (!before || (total < before.total && total >= before.total / 2)) return plain;
    const used = total < before.total ? total : total - before.total;
    return { ...plain, used, flow: Math.round((used * 3_600_000) / (seconds - before.seconds)) / 1000 };
  });
  const changes = [];
  for (const [index, { level, seconds }] of inOrder.entries()) {
    const isActive = changes.length % 2 === 1;
    const runStart = inOrder[inOrder.slice(0, index + 1).findLastIndex((each) => each.level <= 4) + 1];
    const hasHeld = level > 4 && seconds - runStart.seconds >= 2 * HOUR_S;
    if (isActive ? level < 3 : hasHeld) changes.push([seconds, !isActive]);
  }
  return { values, changes };
}

test("across SIGKILLs, computed values and alarms equal a batch computation of the same input", SLOW, async () => {
  await using rig = await prepare({ rules: "r.json", alarms: ALARMS }, { "r.json": JSON.stringify({ rules: RULES }) });
  const { gateway, stored } = rig;
  await gateway.start();
  const inputs = Array.from({ length: 8 }, (_, index) => samplesOf(`dev${index}`, index));
  await sendAcrossKills(rig, inputs, ({ device: _, seconds, ...values }) => {
    return { ...values, time: new Date(START_MS + seconds * 1000) };
  });
  const [raw, cloud] = [await stored("raw"), await stored("cloud")];
  const expected = inputs.map(expectedOf);
  for (const [index, { values, changes }] of expected.entries()) {
    const own = (events) => events.filter(({ entityId }) => entityId === `dev${index}`);
    assert.deepEqual(own(raw).map(valuesOf), values);
    assert.deepEqual(
      own(cloud).map((event) => [(Date.parse(event.time) - START_MS) / 1000, valuesOf(event).active]),
      changes,
    );
  }
  const active = expected.flatMap(({ changes }, index) => (changes.length % 2 ? [`dev${index}`] : []));
  assert.ok(cloud.length > 100 && active.length > 0);
  assert.deepEqual((await gateway.status()).alarms.map(({ entityId }) => entityId).sort(), active);
  assert.match((await gateway.command("status")).stdout, new RegExp(`^high +${active[0]} +Meter`, "m"));
  const metrics = await (await gateway.admin("/metrics")).text();
  assert.match(metrics, new RegExp(`^cygnet_alarms_active{alarm="high"} ${active.length}$`, "m"));
});

test("explain and test show computed values and alarms, looking back within the message", SLOW, async () => {
  const body = [0, 1].map((n) => ({ time: `2025-06-01T0${n}:00:00Z`, total: 5 * n, level: 4 + n }));
  const second = { attrs: { total: 5, level: 5, cm: 500, used: 5, flow: 5 }, alarms: ["high"] };
  const examples = [
    { path: "/ingest/Tank/t1", body, expect: [{ attrs: { total: 0, level: 4, cm: 400 }, alarms: [] }, second] },
    { path: "/ingest/Tank/t2", body: { level: "full" }, expect: [{}] },
  ];
  const config = { rules: "r.json", alarms: ALARMS, sinks: { cloud: { type: "file", path: "out" } } };
  using folder = folderWith({
    "cygnet.json": { ...config, sources: { web: { type: "http" } } },
    "r.json": { rules: RULES, examples },
  });
  const tested = await runCygnet(["test"], { cwd: folder.path });
  assert.match(tested.stdout, /^ok +\S+t1\nFAILED +\S+t2 .*\n.*"cm" has no value: .*string \* number/);
  const stdin = JSON.stringify(body);
  const { stdout } = await runCygnet(["explain", "--path", "/ingest/Tank/t1", "-"], { cwd: folder.path, stdin });
  assert.match(
    stdout,
    /also: dedupe, compute used, compute flow, alarm high\n[\s\S]*flow.* 5\n[\s\S]*would raise: high\n/,
  );
});
