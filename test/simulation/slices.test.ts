// Large messages among small ones, through the real intake, with crashes, a failing disk and a channel that fills.
import assert from "node:assert/strict";
import { test } from "node:test";
import { createLog } from "../../src/base/log.ts";
import { MemoryBudget } from "../../src/base/memory-budget.ts";
import { loadState } from "../../src/channel/state.ts";
import { Refusal } from "../../src/event/message.ts";
import { SourceIntake } from "../../src/intake/intake.ts";
import { LargeMessages } from "../../src/intake/large-messages.ts";
import { seededRandom } from "../support/basics.ts";
import { World } from "./world.ts";

const SLICE_EVENTS = 3;
const CLIENTS = ["a", "b", "c"];
const route = { to: ["sql"], matched: [] };
const processing = { rules: { apply: (reading) => ({ reading, ...route }) }, selects: () => false };

/** The body lists the readings. Where it has a null, the message turns out to be unreadable. */
function readingsOf({ clientId }, items) {
  if (items.includes(null)) throw new Refusal("a bad line");
  return items.map(([n, padding]) => {
    const attrs = Object.entries({ n, padding }).map(([name, value]) => ({ name, value }));
    return { service: "default", servicePath: "/", entityId: clientId, entityType: "room", attrs };
  });
}

const itemsOf = (message) => JSON.parse(Buffer.from(message.body).toString());

async function* inSteps(message, items) {
  for (let at = 0; at < items.length; at += 2) yield { readings: readingsOf(message, items.slice(at, at + 2)) };
}

const decoder = {
  decode: (message) => ({ readings: readingsOf(message, itemsOf(message)) }),
  slices: (message) => (itemsOf(message).length > 2 ? inSteps(message, itemsOf(message)) : undefined),
};

/** The intake of the world's present run. A restart ends its timers too. */
async function openIntake(world: World) {
  const { channel, committer } = world;
  const after = (delayMs, callback) => world.clock.after(delayMs, () => world.channel === channel && callback());
  const clock = { monotonicMs: world.clock.monotonicMs, wallMs: world.clock.wallMs, after };
  const log = createLog({ level: "info", clock, write: (line) => world.logged.push(line) });
  const parts = { channel, committer, processing, gatewayId: "test", clock, redact: (text) => text };
  const budget = new MemoryBudget(12e6);
  const large = new LargeMessages(parts, log, budget, SLICE_EVENTS);
  let isOpen = false;
  void large.open().then(() => (isOpen = true));
  while (!isOpen) await world.clock.advance(10);
  return { intake: new SourceIntake("devices", decoder, log, parts, large), budget };
}

async function runSchedule(seed: number, met: Set<string>) {
  const random = seededRandom(seed);
  const pick = <T>(choices: T[]) => choices[Math.floor(random() * choices.length)];
  const plan = { fileBytes: pick([34_000, 90_000]), letterBytes: 4000, workBytes: 4000, transactionBytes: 4000 };
  const sinks = { sql: { kind: "sql" as const, batch: { timeout: 0 }, retry: { intervals: [300] } } };
  const world = await World.start({ sinks, plan, seed });
  let { intake, budget } = await openIntake(world);
  const sent = [];
  const lastAcknowledged = new Map<string, number>();

  function send() {
    const padding = () => Array.from({ length: pick([0, 60]) }, () => random().toString(36).slice(2, 6)).join("");
    const items = Array.from({ length: pick([1, 1, 5, 12, 25]) }, () => [++world.sent, padding()]);
    const canWait = random() < 0.7;
    const isBad = random() < 0.1;
    const key = canWait && random() < 0.4 ? String(world.sent) : undefined;
    const clientId = canWait ? pick(CLIENTS) : `request ${world.sent}`;
    const record = { numbers: items.map(([n]) => n), isBad, key, clientId, outcome: "unknown" };
    const body = Buffer.from(JSON.stringify(isBad ? [...items, null] : items));
    const message = { kind: "topic" as const, address: "t", body, clientId };
    const stored = canWait ? intake.submit(message, key && [{ key, value: "" }]) : intake.offer(message);
    const number = sent.push(record);
    stored.then(
      () => {
        record.outcome = number > (lastAcknowledged.get(clientId) ?? 0) ? "acknowledged" : "acknowledged out of turn";
        lastAcknowledged.set(clientId, number);
        if (sent.slice(0, number).some(({ outcome }) => outcome === "unknown")) met.add("overtaking");
      },
      () => record.outcome === "unknown" && Object.assign(record, { outcome: "refused" }),
    );
  }

  async function crash() {
    const isSealed = loadState(world.db, "seals").size > 0;
    if (world.channelDb.ledger.staged > 0) met.add(isSealed ? "a crash after the seal" : "a crash before the seal");
    for (const record of sent) if (record.outcome === "unknown") record.outcome = "cut off";
    await world.restart();
    ({ intake, budget } = await openIntake(world));
  }

  /** A stop whose time runs out at once, so that it refuses what is being committed. */
  async function stop() {
    for (const record of sent) if (record.outcome === "unknown") record.outcome = "cut off";
    void world.committer.close(0);
    await world.clock.advance(20);
    await crash();
  }

  const actions = [
    ...Array(6).fill(send),
    crash,
    crash,
    stop,
    () => Object.assign(world, { diskFailureRate: pick([0, 0, 0.3]) }),
    () => Object.assign(world.stores.sql, { link: pick(["up", "down", "down"]) }),
  ];
  for (let step = 0; step < 20; step++) {
    await pick(actions)();
    await world.clock.advance(pick([0, 1, 3, 8, 20, 40, 600]));
  }
  world.diskFailureRate = 0;
  world.stores.sql.heal();
  await world.clock.advance(60_000);
  assert.equal(budget.usedBytes, 0, "all memory is given back");
  await crash();
  await world.clock.advance(5000);

  const stored = world.stores.sql.numbers();
  const keys = loadState(world.db, "source:devices");
  for (const { numbers, isBad, key, outcome } of sent) {
    const own = stored.filter((number) => numbers.includes(number));
    const isWhole = !isBad && (outcome === "acknowledged" || (outcome === "cut off" && own.length > 0));
    assert.deepEqual(own, isWhole ? numbers : [], `a message that was ${outcome} is stored whole or not at all`);
    assert.notEqual(outcome, "acknowledged out of turn");
    if (key && !isBad) assert.equal(keys.has(key), isWhole, "its state is stored with it");
  }
  for (const client of CLIENTS) {
    const wanted = sent.flatMap(({ clientId, numbers }) => (clientId === client ? numbers : []));
    assert.deepEqual(
      stored.filter((number) => wanted.includes(number)),
      wanted.filter((number) => stored.includes(number)),
      `client ${client} keeps its order`,
    );
  }
  const { staged, accepted } = world.channelDb.ledger;
  assert.deepEqual([staged, accepted, world.db.all("SELECT id FROM staged")], [0, stored.length, []]);
  if (/a large message waits/.test(world.logged.join(""))) met.add("a wait for room");
}

const firstSeed = Number(process.env.SEED ?? 1);
const schedules = Number(process.env.SCHEDULES ?? (process.env.SEED ? 1 : 200));

test(`a sliced message is stored whole or not at all, and in order (${schedules} schedules)`, {
  timeout: 3_600_000,
}, async () => {
  const met = new Set<string>();
  for (let seed = firstSeed; seed < firstSeed + schedules; seed++) {
    await runSchedule(seed, met).catch((cause) => {
      throw new Error(`seed ${seed} fails; repeat it with SEED=${seed}\n${cause.message}`, { cause });
    });
  }
  const situations = ["a crash after the seal", "a crash before the seal", "a wait for room", "overtaking"];
  if (schedules >= 100) assert.deepEqual([...met].sort(), situations);
});
