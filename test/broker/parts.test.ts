import assert from "node:assert/strict";
import { test } from "node:test";
import { certainLeftMs, expiryIn, longestLeftMs } from "../../src/base/expiry.ts";
import { WallClock } from "../../src/base/wall-clock.ts";
import { TopicTree } from "../../src/protocols/mqtt/topic-tree.ts";
import { matches, overlap } from "../../src/protocols/mqtt/topics.ts";
import { upTo } from "../sources/peer.ts";
import { seededRandom } from "../support/basics.ts";

test("a topic tree finds what a scan would, as keys come and go", () => {
  for (const seed of upTo(40)) {
    const random = seededRandom(seed);
    const pick = (choices) => choices[Math.floor(random() * choices.length)];
    const levels = (names: string[]) => upTo(pick([1, 2, 3, 4, 5])).map(() => pick(names));
    const topic = () => levels(["a", "ab", "", "$c"]).join("/") || "a";
    const filter = () => [...levels(["a", "ab", "", "$c", "+", "+"]).slice(1), pick(["a", "+", "#"])].join("/");
    const [topics, filters] = [topic, filter].map((make) => ({
      make,
      tree: new TopicTree<string>(),
      keys: new Set<string>(),
    }));
    for (const _ of upTo(150)) {
      for (const { make, tree, keys } of [topics, filters]) {
        const [added, removed] = [make(), random() < 0.4 && keys.size > 0 ? pick([...keys]) : make()];
        tree.set(added, added);
        keys.add(added);
        tree.delete(removed);
        keys.delete(removed);
        assert.equal(tree.get(added), keys.has(added) ? added : undefined);
      }
      const [name, wanted] = [topic(), upTo(pick([1, 5])).map(filter)];
      assert.equal(matches(wanted[0], name), overlap(wanted[0], name), `${wanted[0]} and ${name}`);
      assert.deepEqual(
        filters.tree.matching(name).sort(),
        [...filters.keys].filter((each) => overlap(each, name)).sort(),
      );
      const scanned = [...topics.keys].filter((each) => wanted.some((filter) => overlap(filter, each)));
      assert.deepEqual([...topics.tree.matchedBy(wanted, topics.keys.size)].sort(), scanned.sort());
    }
    for (const key of filters.keys) filters.tree.delete(key);
    assert.ok(filters.tree.isEmpty);
  }
});

const HOUR = 3_600_000;
const SET = 1e12;

function boot(bootId: string, systemMs: number) {
  const time = { systemMs, upMs: 0 };
  const sources = {
    systemMs: () => time.systemMs,
    monotonicMs: () => time.upMs,
    bootMs: () => time.upMs,
    bootId: () => bootId,
  };
  const pass = (ms: number) => Object.assign(time, { systemMs: time.systemMs + ms, upMs: time.upMs + ms });
  return { time, pass, clock: new WallClock(sources, SET) };
}

test("within a boot, no step of the wall clock moves an expiry", () => {
  const { time, pass, clock } = boot("one", 0);
  const expiry = expiryIn(10 * HOUR, clock);
  for (const systemMs of [2 * SET, 5, SET]) {
    time.systemMs = systemMs;
    pass(HOUR);
  }
  assert.equal(certainLeftMs(expiry, clock), 7 * HOUR);
});

test("after a reboot an expiry waits for a set clock, and a step back does not lengthen it", () => {
  const expiry = expiryIn(10 * HOUR, boot("one", SET + HOUR).clock);
  const { time, clock } = boot("two", 0);
  const leftAt = (systemMs: number) => {
    time.systemMs = systemMs;
    return certainLeftMs(expiry, clock);
  };
  assert.ok(longestLeftMs(expiry, clock) > 9 * HOUR);
  assert.deepEqual([0, SET, SET + 4 * HOUR, SET + 2 * HOUR, SET + 11 * HOUR].map(leftAt), [
    undefined,
    undefined,
    7 * HOUR,
    7 * HOUR,
    0,
  ]);
});

test("a clock that may have gone on from the last shutdown is given time to be corrected", () => {
  const expiry = expiryIn(HOUR, boot("one", SET).clock);
  const { clock } = boot("two", SET + 1000);
  clock.mayBeBehind = true;
  assert.equal(certainLeftMs(expiry, clock), undefined);
  clock.hear(SET + 2 * HOUR);
  assert.equal(certainLeftMs(expiry, clock), -HOUR);
});

test("what began under an unset clock can't be trusted after a reboot", () => {
  assert.equal(certainLeftMs(expiryIn(HOUR, boot("one", 0).clock), boot("two", SET).clock), 0);
});
