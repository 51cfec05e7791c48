// One random schedule of traffic, faults and operator actions, with the checks that must hold during and after it.
import assert from "node:assert/strict";
import { purgeLetters } from "../../src/intake/replay.ts";
import { seededRandom } from "../support/basics.ts";
import { type Link, numberOf } from "./store.ts";
import { World } from "./world.ts";

const TABLES = ["pump", "room", "meter"];
const LINKS: Link[] = ["up", "up", "down", "down", "silent", "losing replies", "committing late"];

/** How many schedules met each situation, to show that the simulation reaches them. */
export type Coverage = Record<string, number>;

const SIGNS = {
  "a full channel": /channel is full/,
  "a failing disk": /can't be written/,
  parking: /parked the events/,
  "full dead letters": /no room for more dead letters/,
  "exhausted retries": /gave up after/,
  "rejected events": /dead letters of .* violates/,
};

function checkAccounts(world: World, mayDrop: Set<string>) {
  for (const [sink, store] of Object.entries(world.stores)) {
    const { accepted, queued, parked, delivered, dead, dropped } = world.counts(sink);
    const held = world.held(sink).map(numberOf);
    const letters = world.dead(sink).map((letter) => letter.number);
    assert.equal(accepted, queued + parked + delivered + dead + dropped, `the counts of ${sink} add up`);
    assert.deepEqual([held.length, letters.length], [queued + parked, dead], `the counts of ${sink} match the file`);
    const placed = new Set([...store.numbers(), ...held, ...letters]);
    const missing = world.acknowledged[sink].filter((number) => !placed.has(number));
    assert.ok(missing.length <= dropped, `${sink} lost ${missing}, and counts ${dropped} as dropped`);
    if (!mayDrop.has(sink)) assert.equal(dropped, 0, `${sink} drops nothing`);
  }
}

function checkExactlyOnce(world: World, skipped: Set<number>, mayDrop: Set<string>) {
  const objects = mayDrop.has("objects") ? [] : (world.stores.objects?.numbers() ?? []);
  assert.equal(new Set(objects).size, objects.length, "no event is in two objects");
  const { rows } = world.stores.sql;
  // An operator may skip an event whose write is in doubt, and then a replay repeats it.
  const numbers = world.stores.sql.numbers().filter((number) => !skipped.has(number));
  assert.equal(new Set(numbers).size, numbers.length, "no event is stored twice");
  if (!mayDrop.has("sql") && skipped.size === 0) assert.equal(world.counts("sql").delivered, rows.length);
}

/** Each table keeps the order of its urgent events, and of the others. Live ones have an order of their own. */
function checkOrder({ stores: { sql, values }, setup }: World) {
  const isReplay = ({ event }) => !event.eventId.endsWith(`-${event.sequence}`);
  function checkRising(rows, groupOf: (row) => string) {
    const firstArrivals = rows.filter((row) => !isReplay(row));
    for (const [group, own] of Map.groupBy(firstArrivals, groupOf)) {
      const order = [...new Set(own.map(({ event }) => numberOf(event)))];
      assert.deepEqual(
        order,
        order.toSorted((a, b) => a - b),
        `${group} keeps its order`,
      );
    }
  }
  const isLiveFirst = setup.sinks.sql.order === "live-first";
  checkRising(
    sql.rows,
    ({ table, event, priority }) => `${table} ${event.urgent ? "urgent" : isLiveFirst && priority}`,
  );
  checkRising(values?.rows ?? [], ({ table, event }) => `the value of ${table} ${event.entityId}`);
}

const wentAhead = (rows, isAhead: (row) => boolean) =>
  rows.some((row, at) => isAhead(row) && rows.slice(at).some(({ event }) => event.sequence < row.event.sequence));

const OVERTAKINGS = {
  "an urgent event ahead": ({ sql }) => wentAhead(sql.rows, ({ priority }) => priority === "urgent"),
  "a live event ahead": ({ sql }) => wentAhead(sql.rows, ({ priority }) => priority === "live"),
  "a live object ahead": ({ objects }) => wentAhead(objects?.rows ?? [], ({ priority }) => priority === "live"),
  "an urgent value ahead": ({ values }) => wentAhead(values?.rows ?? [], ({ event }) => event.urgent),
};

export async function runSchedule(seed: number, coverage: Coverage) {
  const random = seededRandom(seed);
  const upTo = (limit: number) => Math.floor(random() * limit);
  const pick = <T>(choices: T[]) => choices[upTo(choices.length)];
  const sinkOptions = (kind) => ({
    kind,
    batch: { size: pick([undefined, 3, 10]), timeout: pick([0, 200]) },
    retry: { intervals: [300, 1000], maxRetries: kind === "objects" ? -1 : pick([-1, -1, 0, 2]) },
    order: kind === "values" ? "oldest-first" : pick(["oldest-first", "live-first"]),
    workers: 1 + upTo(3),
    timeout: 500,
    whenFull: pick(["block", "block", "block", "drop-oldest"]),
  });
  const names = pick([["sql"], ["sql", "bulk"], ["sql", "objects"], ["sql", "values"]]);
  const sinks = Object.fromEntries(names.map((kind) => [kind, sinkOptions(kind)]));
  const urgentShare = pick([0, 0.1, 0.4]);
  const letterBytes = pick([1500, 6000]);
  const plan = {
    fileBytes: letterBytes + pick([24_000, 60_000]),
    letterBytes,
    workBytes: 4000,
    transactionBytes: 6000,
  };
  const world = await World.start({ sinks, plan, seed });
  const mayDrop = new Set(names.filter((name) => sinks[name].whenFull === "drop-oldest"));
  const skipped = new Set<number>();
  const met = new Set<string>();
  const ignoreFailure = (work: Promise<unknown>) => void work.catch(() => {});

  // As on the admin API, one replay or purge runs at a time.
  let operator: { channel: unknown } | undefined;
  function operate(work: () => Promise<unknown>) {
    if (operator?.channel === world.channel) return;
    const turn = { channel: world.channel };
    operator = turn;
    ignoreFailure(work().finally(() => (operator = operator === turn ? undefined : operator)));
  }

  function send() {
    const padding = Array.from({ length: pick([0, 20, 350]) }, () => upTo(36 ** 4).toString(36)).join("");
    const tables = Array.from({ length: 1 + upTo(5) }, () => pick(TABLES));
    for (const store of Object.values(world.stores))
      if (random() < 0.15) store.poison.add(world.sent + 1 + upTo(tables.length));
    const more = random() < urgentShare ? { urgent: true } : {};
    void world.send(tables, { padding, more, to: random() < 0.8 ? names : [pick(names)], canWait: random() < 0.8 });
  }

  function purge() {
    mayDrop.add("sql");
    operate(() => purgeLetters(world.channel, { sink: "sql" }));
  }

  function skip() {
    const event = pick(world.held("sql"));
    if (!event) return;
    skipped.add(numberOf(event));
    const { store } = world.channel;
    ignoreFailure(world.runners.sql.betweenBatches(() => store.skip("sql", event.eventId)));
  }

  const anyStore = () => world.stores[pick(names)];
  const actions: [weight: number, act: () => unknown][] = [
    [14, send],
    [3, () => Object.assign(anyStore(), { link: pick(LINKS) })],
    [2, () => anyStore().denied.add(pick(TABLES))],
    [1, () => anyStore().heal()],
    [0.5, () => Object.assign(anyStore(), { largestBatch: 2 })],
    [2, () => world.restart()],
    [1, () => Object.assign(world, { diskFailureRate: pick([0, 0, 0.4]) })],
    [0.5, () => Object.assign(world.clock, { wallOffsetMs: world.clock.wallOffsetMs + pick([-1, 1]) * 6 * 3_600_000 })],
    [1, () => ignoreFailure(world.channel.store.upkeepStep())],
    [2, () => operate(async () => (await world.replay()).replayed > 0 && met.add("a replay"))],
    [1, () => world.clock.advance(2500)],
    [0.2, purge],
    [0.3, skip],
  ];
  const totalWeight = actions.reduce((sum, [weight]) => sum + weight, 0);
  for (let step = 0; step < 24; step++) {
    let choice = random() * totalWeight;
    const chosen = actions.find(([weight]) => {
      choice -= weight;
      return choice < 0;
    });
    await chosen?.[1]();
    await world.clock.advance(pick([0, 1, 2, 3, 8, 12, 150, 600]));
  }
  checkAccounts(world, mayDrop);

  world.diskFailureRate = 0;
  for (const store of Object.values(world.stores)) store.heal();
  await world.clock.advance(60_000);
  const last = world.send(["room"]);
  await world.clock.advance(1000);
  assert.equal(await Promise.race([last, false]), true, "it acknowledges again once the faults end");
  assert.equal(
    world.segmentCount(),
    0,
    `the channel drains once the faults end\n${world.logged.join("")}${JSON.stringify([...world.channelDb.ledger.sinks])}`,
  );
  checkAccounts(world, mayDrop);
  checkExactlyOnce(world, skipped, mayDrop);
  checkOrder(world);
  for (const [situation, isMet] of Object.entries(OVERTAKINGS)) if (isMet(world.stores)) met.add(situation);

  if (names.some((name) => world.counts(name).dropped > 0 && sinks[name].whenFull === "drop-oldest"))
    met.add("dropping");
  const log = world.logged.join("");
  for (const [situation, sign] of Object.entries(SIGNS)) if (sign.test(log)) met.add(situation);
  for (const situation of met) coverage[situation] = (coverage[situation] ?? 0) + 1;
}

export const SITUATIONS = [...Object.keys(SIGNS), ...Object.keys(OVERTAKINGS), "a replay", "dropping"];
