import assert from "node:assert/strict";
import { test } from "node:test";
import { Channel } from "../../src/channel/channel.ts";
import { groupCommit } from "../../src/channel/group.ts";
import { newLedger, noCounts, noTotals } from "../../src/channel/ledger.ts";
import { secondsToDrain, secondsUntilFull } from "../../src/gateway/forecast.ts";
import { Activity } from "../../src/gateway/watching/activity.ts";
import { Devices, MOST_DEVICES } from "../../src/gateway/watching/devices.ts";
import { History } from "../../src/gateway/watching/history.ts";
import { RecentEvents } from "../../src/gateway/watching/recent.ts";

function entry(entityId: string, values: object, receivedAt = "2020-01-01T00:00:00.000Z") {
  const attrs = Object.entries(values).map(([name, value]) => ({ name, value }));
  return { reading: { service: "s", servicePath: "/", entityType: "T", entityId, attrs }, receivedAt, to: ["a"] };
}

test("a device's values are merged and cut, and a replay does not turn them back", () => {
  const devices = new Devices();
  devices.see(entry("d", { a: 1, b: "x".repeat(1e6) }));
  devices.see(entry("d", { c: [1, 2n ** 60n], a: 2 }, "2020-01-02T00:00:00.000Z"));
  devices.see(entry("d", { a: 0 }));
  const [{ names, values, events }] = devices.list();
  assert.deepEqual(
    [names, values, events],
    [["a", "b", "c"], [2, `${"x".repeat(120)}…`, "[1,1152921504606846976]"], 3],
  );
});

test("a flood of new ids stays within the limit, and a device that keeps sending stays listed", () => {
  const devices = new Devices();
  for (let index = 0; index < 3 * MOST_DEVICES; index++) {
    devices.see(entry(index % 100 === 0 ? "steady" : `flood${index}`, { n: index }));
  }
  assert.ok(devices.list().length <= MOST_DEVICES && devices.isPartial);
  assert.equal(devices.list().find(({ entityId }) => entityId === "steady").events, (3 * MOST_DEVICES) / 100);
});

test("recent events keep their own routes and exact values, and the oldest commits make room", () => {
  const recent = new RecentEvents();
  let first = 1;
  function store(...messages) {
    const submissions = messages.map((entries) => ({ entries, bytes: 0 }));
    const commit = groupCommit(submissions, "e", noTotals());
    recent.add({ ...commit, submissions, first });
    first += commit.count;
  }
  const plain = { gateway: "g", source: "web", to: ["a"], rules: [] };
  const routes = [plain, plain, { ...plain, to: ["b"] }, { ...plain, source: "bus" }, { ...plain, rules: ["r"] }];
  const entries = routes.map((route, index) => ({ ...entry(`d${index}`, { n: 2n ** 60n + BigInt(index) }), ...route }));
  store(entries.slice(0, 1), [], entries.slice(1));
  const seen = (after: number) =>
    [...recent.after(after)].map(({ event, source, to, rules }) => [event.eventId, event.attrs, source, to, rules]);
  const expected = entries.map(({ reading, source, to, rules }, at) => [
    `e-${at + 1}`,
    reading.attrs,
    source,
    to,
    rules,
  ]);
  for (let after = 0; after <= 5; after++) assert.deepEqual(seen(after), expected.slice(after));

  for (let count = 0; count < 5; count++) store([{ ...entry("big", { text: "x".repeat(300_000) }), ...plain }]);
  assert.deepEqual([recent.firstSequence, seen(0).map(([id]) => id)], [8, ["e-8", "e-9", "e-10"]]);
});

test("the estimates follow the rates, and a quiet stretch leaves a bounded history", async () => {
  let nowMs = 0;
  const counts = noCounts();
  const ledger = () => ({ ...newLedger(), sinks: new Map([["a", { ...counts }]]) });
  const channel = new Channel(async () => ({ result: undefined, ledger: ledger() }), ledger());
  const history = new History(channel, new Activity(), { monotonicMs: () => nowMs });
  async function pass(seconds: number, arriving: number, leaving: number) {
    for (let tenth = 0; tenth < 10 * seconds; tenth++) {
      counts.accepted += arriving / 10;
      counts.queued += (arriving - leaving) / 10;
      await channel.store.outlook();
      nowMs += 100;
    }
    return { sink: "a", waiting: counts.queued, isStalled: leaving === 0, isBehind: true };
  }
  const outlook = () => ({ freeBytes: 5_000_000, backlogBytes: 50 * counts.queued });

  const outage = await pass(200, 100, 0);
  assert.deepEqual(
    [secondsToDrain(history, outage), secondsUntilFull(history, [outage], outlook())],
    [undefined, 1000],
  );
  const recovery = await pass(10, 100, 600);
  assert.deepEqual(
    [secondsToDrain(history, recovery), secondsUntilFull(history, [recovery], outlook())],
    [30, undefined],
  );
  nowMs += 86_400_000;
  assert.equal(history.samples().length, 451);
  assert.equal(
    history.perSecond((sample) => sample.sinks.get("a").accepted, 10),
    0,
  );
});
