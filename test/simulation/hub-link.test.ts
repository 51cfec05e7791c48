import assert from "node:assert/strict";
import { test } from "node:test";
import { instantFromMs } from "../../src/event/time.ts";
import { seededRandom } from "../support/basics.ts";
import { SimulatedHub } from "./hub.ts";
import { World } from "./world.ts";

const firstSeed = Number(process.env.SEED ?? 1);
const schedules = Number(process.env.SCHEDULES ?? (process.env.SEED ? 1 : 100));

const isRising = (numbers: number[]) => numbers.every((number, at) => at === 0 || number > numbers[at - 1]);

/** Gives how many events overtook others. */
async function runSchedule(seed: number) {
  const random = seededRandom(seed);
  const upTo = (limit: number) => Math.floor(random() * limit);
  const pick = <T>(choices: T[]) => choices[upTo(choices.length)];
  const options = {
    order: pick(["oldest-first", "live-first"]),
    batch: { size: pick([undefined, 5, 40]), timeout: pick([0, 200]) },
    retry: { intervals: [300, 1000], maxRetries: pick([-1, -1, 1]) },
    timeout: 1500,
  };
  const world = await World.start({ sinks: { hub: options }, seed });
  const hub = new SimulatedHub(world.clock, options);
  world.stores.hub = hub as never;
  await world.restart();
  const acknowledged: number[] = [];

  function send() {
    const entries = Array.from({ length: pick([1, 3, 60]) }, () => {
      const padding = Array.from({ length: random() < 0.02 ? 3000 : pick([0, 20]) }, () => upTo(36 ** 4).toString(36));
      const attrs = [
        { name: "n", value: ++world.sent },
        { name: "padding", value: padding.join("") },
      ];
      const identity = { service: "default", servicePath: "/", entityId: `d${upTo(20)}`, entityType: "Pump" };
      const reading = { ...identity, attrs, ...(random() < 0.04 && { urgent: true as const }) };
      return { reading, gateway: "test", receivedAt: instantFromMs(world.clock.wallMs()), to: ["hub"] };
    });
    const numbers = entries.map(({ reading }) => reading.attrs[0].value as number);
    world.committer.commit({ entries, bytes: 100 }, { canWait: true }, true).then(() => acknowledged.push(...numbers));
  }

  const faults = [
    () => world.restart(),
    () => hub.restart(),
    () => pick(hub.ends)?.terminate(),
    // The site sees a cut, and the hub still gets what was on its way.
    () => hub.ends[0]?.closed(),
    () => Object.assign(pick(hub.ends) ?? {}, { isMute: true }),
    () => Object.assign(hub, { isReachable: random() < 0.4 }),
    () => Object.assign(hub, { isBlocked: random() < 0.3 }),
    () => Object.assign(hub, { latencyMs: pick([1, 10, 300]) }),
  ];
  for (let step = 0; step < 30; step++) {
    await (random() < 0.55 ? send : pick(faults))();
    await world.clock.advance(pick([0, 2, 5, 9, 14, 25, 300, 1500]));
  }
  Object.assign(hub, { isReachable: true, isBlocked: false, latencyMs: 10 });
  await world.clock.advance(15_000);
  const replayed = new Set(world.dead("hub").map(({ number }) => number));
  void world.replay();
  await world.clock.advance(15_000);

  const { queued, parked, dead, delivered } = world.counts("hub");
  assert.deepEqual([queued, parked, dead], [0, 0, 0], world.logged.join(""));
  const rows = hub.rows.map(({ reading, expectedBacklog }) => ({
    ...reading,
    n: reading.attrs[0].value,
    expectedBacklog,
  }));
  const numbers = new Set(rows.map(({ n }) => n));
  assert.deepEqual([numbers.size, delivered], [rows.length, rows.length], "nothing is repeated");
  assert.deepEqual(
    acknowledged.filter((n) => !numbers.has(n)),
    [],
    "nothing is lost",
  );
  const firstArrivals = rows.filter(({ n }) => !replayed.has(n));
  assert.ok(isRising(firstArrivals.filter(({ urgent }) => urgent).map(({ n }) => n)), "urgent events keep their order");
  const inOrder = firstArrivals.filter(({ urgent }) => !urgent && options.order === "oldest-first");
  assert.ok(isRising(inOrder.map(({ n }) => n)), "the others keep theirs");
  const ahead = firstArrivals.filter(({ n }, at) => firstArrivals.slice(at).some((later) => later.n < n));
  for (const { n, origin, expectedBacklog } of ahead) {
    assert.ok(origin.overtook && expectedBacklog, `the hub is told that older events follow reading ${n}`);
  }
  return ahead.length;
}

test(`no schedule of faults on the link to a hub loses, repeats or reorders an event (${schedules} tried)`, {
  timeout: 3_600_000,
}, async () => {
  let withOvertaking = 0;
  for (let seed = firstSeed; seed < firstSeed + schedules; seed++) {
    const overtook = await runSchedule(seed).catch((cause) => {
      throw new Error(
        `seed ${seed} fails; repeat it with SEED=${seed} npm test -- test/simulation/hub-link\n${cause.message}`,
        { cause },
      );
    });
    withOvertaking += Math.sign(overtook);
  }
  assert.ok(withOvertaking >= Math.floor(schedules / 4), `events overtook in only ${withOvertaking} schedules`);
});
