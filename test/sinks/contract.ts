// What every sink must do, seen from outside the program. A sink's test file calls `sinkContract` with its store.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { describe, test } from "node:test";
import { isDeepStrictEqual } from "node:util";
import type { Value } from "../../src/event/event.ts";
import { parseJson } from "../../src/event/json.ts";
import { until } from "../support/basics.ts";
import { TestProxy } from "../support/proxy.ts";
import { startFront, startPortal } from "./front.ts";
import { numbered, range, SLOW, startRig } from "./rig.ts";

export interface StoredEvent {
  eventId: string;
  entityId: string;
  /** Each attribute's value, from wherever the sink put it. An integer beyond 2^53 is a bigint. */
  values: Record<string, Value>;
}

/** An empty part of a store, for one test. All events have the type `Probe`, in the default service. */
export interface Place {
  /** The sink's options. `port` replaces the store's own, and `password` the right password or token. */
  sink(changes: { port?: number; password?: string }): object;
  /** Where the store listens, on 127.0.0.1. */
  port?: number;
  /** In the order in which they were written, as far as one entity is concerned, and with any repeats. */
  read(): Promise<StoredEvent[]> | StoredEvent[];
  /** Begins an outage, and `start` ends it. */
  stop(): unknown;
  start(): unknown;
  /** Gives a reading that the store will refuse, and sees to it that it does. Others have a `seq` and nothing else. */
  badReading?(): Promise<object> | object;
  /** Has the store refuse every event through no fault of theirs, and gives the function that ends this. */
  refuseAll?(): Promise<() => unknown> | (() => unknown);
  remove?(): unknown;
}

export interface Contract {
  /** Whether the sink promises that a crash or a lost reply adds no copy. */
  repeatsNothing: boolean;
  open(): Promise<Place> | Place;
  /** Why the store can't be had, as `skipWithout` gives it. */
  skip?: string | false;
  /** For a store that speaks HTTP, in place of `refuseAll`: a reply of its own that would refuse any event. */
  refusal?: { status: number; body: string | object };
  /** Whether an event of 7 MB is past what the store takes. */
  refusesHuge?: boolean;
  /** Why a part of the contract has no meaning for this store. It is skipped with that reason. */
  lacks?: { link?: string; password?: string; refusals?: string; ownReply?: string; refusingAll?: string };
}

/** For stores that hold events in their public JSON form. */
export function fromPublicEvent({ eventId, entityId, attrs }): StoredEvent {
  const values = Object.fromEntries(Object.entries(attrs).map(([name, { value }]) => [name, value]));
  return { eventId, entityId, values };
}

export const AWKWARD_READING = readFileSync(new URL("fixtures/awkward-reading.json", import.meta.url), "utf8");

/** About 7 MB: a text with all that some store has to escape, and a list that stays packed. */
export const hugeValues = () => ({
  note: `${"level 21.5 ".repeat(90)}'"\\\t?😀`.repeat(6100),
  samples: Array.from({ length: 110_000 }, (_, at) => (at % 1000 ? at % 10 : { mark: `'"\\` })),
});

const WRONG_PASSWORD = "not-the-s3cret";
const SAYS_WHY = /password|credential|authenticat|authoriz|access denied|token|40[13]/i;

export function sinkContract(
  name: string,
  { repeatsNothing, open, skip, refusal, refusesHuge = false, lacks = {} }: Contract,
) {
  function scenario(title: string, lack: string | undefined, run: (place: Place) => Promise<void>) {
    test(title, { ...SLOW, skip: skip || lack || false }, async () => {
      const place = await open();
      try {
        await run(place);
      } finally {
        await place.remove?.();
      }
    });
  }

  /** Checks that the entity's events are all there and in order, leaving aside the repeats that a fault may add. */
  async function assertHolds(place: Place, wanted: number[], { entityId = "dev1", afterFault = false } = {}) {
    const stored = (await place.read()).filter((event) => event.entityId === entityId);
    const counted = afterFault && !repeatsNothing ? [...new Map(stored.map((e) => [e.eventId, e])).values()] : stored;
    assert.deepEqual(
      counted.map(({ values }) => values.seq),
      wanted,
    );
  }

  describe(`the ${name} sink`, () => {
    scenario("stores every value exactly, and every name as data", undefined, async (place) => {
      await using rig = await startRig(place.sink({}));
      const entityId = `=O'Hara"; -- 🚲\\`;
      await rig.send(AWKWARD_READING, { id: entityId });
      assert.equal((await rig.drained()).dead, 0, JSON.stringify(await rig.deadLetters()));
      const stored = await place.read();
      assert.deepEqual(
        stored.map((event) => [event.entityId, event.values]),
        [[entityId, parseJson(AWKWARD_READING)]],
      );
      assert.match(stored[0].eventId, /^[0-9a-f]+-\d+$/);
    });

    scenario("stores a huge event exactly, or keeps it whole as a dead letter", undefined, async (place) => {
      await using rig = await startRig(place.sink({}));
      const values = hugeValues();
      // Long enough to be escaped in the way that huge texts are.
      const first = { seq: 0, note: values.note.slice(0, 5500) };
      for (const reading of [first, values, { seq: 1 }]) await rig.send(reading);
      const { dead } = await rig.drained();
      const stored = (await place.read()).map((event) => event.values);
      assert.equal(dead, Number(refusesHuge), dead && (await rig.deadLetters())[0].reason);
      const kept = refusesHuge
        ? (await rig.deadLetters()).map(({ event }) => fromPublicEvent(event).values)
        : stored.splice(1, 1);
      assert.ok(isDeepStrictEqual(kept, [values]), "the values differ");
      assert.deepEqual(stored, [first, { seq: 1 }]);
    });

    scenario("keeps each entity's order, and two equal readings as two events", undefined, async (place) => {
      await using rig = await startRig({ batch: { size: 70, timeout: "20ms" }, ...place.sink({}) });
      const ids = ["a", "b", "c"];
      for (const first of [0, 100, 200]) await Promise.all(ids.map((id) => rig.send(numbered(first, 100), { id })));
      await rig.send([{ seq: 299 }, { seq: 299 }], { id: "a" });
      assert.equal((await rig.drained()).delivered, 902);
      await assertHolds(place, [...range(0, 300), 299, 299], { entityId: "a" });
      for (const entityId of ["b", "c"]) await assertHolds(place, range(0, 300), { entityId });
    });

    scenario("sends an urgent event at once, and the older one still arrives", undefined, async (place) => {
      const rules = JSON.stringify({ rules: [{ when: { entityId: "alarm" }, urgent: true }] });
      const sink = { ...place.sink({}), batch: { timeout: "1h" } };
      await using rig = await startRig(sink, { rules: "rules.json" }, { "rules.json": rules });
      await rig.send({ seq: 0 });
      await rig.send({ seq: 1 }, { id: "alarm" });
      await until("the urgent event to be delivered", async () => (await rig.status()).delivered > 0);
      await rig.restart("SIGTERM", place.sink({}));
      await rig.drained();
      await assertHolds(place, [0]);
      await assertHolds(place, [1], { entityId: "alarm" });
    });

    scenario("counts the bytes that pass its link", lacks.link, async (place) => {
      await using proxy = await TestProxy.start(place.port);
      await using rig = await startRig(place.sink({ port: proxy.port }));
      await rig.send(numbered(0, 300));
      const { sentBytes, receivedBytes } = (await rig.drained()).link;
      // Some stores send their clients on to an address behind the proxy, so the count may be higher.
      const isCounted = sentBytes > 0.9 * proxy.counts.sent && receivedBytes > 0.5 * proxy.counts.received;
      assert.ok(isCounted, JSON.stringify([sentBytes, receivedBytes, proxy.counts]));
    });

    scenario("loses nothing to an outage, with a kill in the middle of it", undefined, async (place) => {
      await using rig = await startRig(place.sink({}));
      await rig.send(numbered(0, 50));
      await rig.drained();
      await place.stop();
      try {
        await rig.send(numbered(50, 50));
        assert.ok((await rig.becomes("waiting")).lastError);
        await rig.restart("SIGKILL");
        await rig.send(numbered(100, 50));
        await rig.becomes("waiting");
      } finally {
        await place.start();
      }
      assert.equal((await rig.drained()).dead, 0);
      await assertHolds(place, range(0, 150), { afterFault: true });
    });

    scenario("loses nothing when it is killed while writing", undefined, async (place) => {
      await using rig = await startRig({ batch: { size: 25, timeout: "20ms" }, ...place.sink({}) });
      for (const first of [0, 500, 1000]) {
        const { delivered } = await rig.status();
        await rig.send(numbered(first, 500));
        await until("a write", async () => (await rig.status()).delivered > delivered);
        await rig.restart("SIGKILL");
      }
      assert.equal((await rig.drained()).dead, 0);
      await assertHolds(place, range(0, 1500), { afterFault: true });
    });

    scenario("makes one dead letter of a bad event, and delivers the rest", lacks.refusals, async (place) => {
      const bad = await place.badReading();
      await using rig = await startRig(place.sink({}));
      await rig.send([...numbered(0, 13), bad, ...numbered(13, 27)]);
      const { delivered, dead } = await rig.drained();
      assert.deepEqual({ delivered, dead }, { delivered: 40, dead: 1 });
      const [letter] = await rig.deadLetters();
      assert.deepEqual(fromPublicEvent(letter.event).values, bad);
      assert.ok(letter.reason);
      await assertHolds(place, range(0, 40));
    });

    scenario("makes no dead letter while the store refuses everything", lacks.refusingAll, async (place) => {
      let isRefusing = true;
      const text = typeof refusal?.body === "string" ? refusal.body : JSON.stringify(refusal?.body);
      await using front =
        refusal &&
        (await startFront(
          place.port,
          (_request, _body, response) =>
            isRefusing && response.writeHead(refusal.status, { "content-type": "application/json" }).end(text),
        ));
      const lift = front ? () => (isRefusing = false) : await place.refuseAll();
      await using rig = await startRig(place.sink({ port: front?.port }));
      try {
        await rig.send(numbered(0, 20));
        const { dead, delivered } = await until("the refusal", async () => {
          const status = await rig.status();
          return status.lastError && status;
        });
        assert.deepEqual({ dead, delivered }, { dead: 0, delivered: 0 });
      } finally {
        await lift();
      }
      assert.equal((await rig.drained()).dead, 0);
      await assertHolds(place, range(0, 20), { afterFault: true });
    });

    scenario("delivers nothing on a 200 that is not the store's own", lacks.link ?? lacks.ownReply, async (place) => {
      await using portal = await startPortal();
      await using rig = await startRig({ ...place.sink({ port: portal.port }), timeout: "2s" });
      await rig.send(numbered(0, 5));
      await until("each kind of page to be tried", () => portal.requests > 2);
      const { queued, parked, delivered, dead } = await rig.status();
      assert.deepEqual([queued + parked, delivered, dead], [5, 0, 0]);
    });

    scenario("waits while its password is wrong, and says so without showing it", lacks.password, async (place) => {
      await using rig = await startRig(place.sink({ password: WRONG_PASSWORD }));
      await rig.send(numbered(0, 5));
      const status = await rig.becomes("waiting");
      assert.match(status.lastError, SAYS_WHY);
      assert.deepEqual([status.queued, status.dead], [5, 0]);
      await until("the log to say why", () => SAYS_WHY.test(rig.gateway.log));
      const check = await rig.gateway.command("check", "--connect");
      assert.equal(check.code, 1);
      assert.ok(![status.lastError, rig.gateway.log, check.stderr].join().includes(WRONG_PASSWORD));

      await rig.restart("SIGTERM", place.sink({}));
      await rig.drained();
      await assertHolds(place, range(0, 5));
      assert.equal((await rig.gateway.command("check", "--connect")).code, 0);
    });

    scenario("meets its deadline when the server hangs, and then connects anew", lacks.link, async (place) => {
      await using link = await TestProxy.start(place.port);
      await using rig = await startRig({ ...place.sink({ port: link.port }), timeout: "1s" });
      await rig.send(numbered(0, 5));
      await rig.drained();
      link.blackHole();
      await rig.send(numbered(5, 5));
      assert.equal((await rig.becomes("waiting")).queued, 5);
      link.reopen();
      assert.equal((await rig.drained()).dead, 0);
      await assertHolds(place, range(0, 10), { afterFault: true });
    });

    scenario("loses nothing when the reply to a write is lost", lacks.link, async (place) => {
      await using link = await TestProxy.start(place.port);
      await using rig = await startRig(place.sink({ port: link.port }));
      await rig.send({ seq: 0, note: "first" });
      await rig.drained();
      const lost = link.loseReplyTo("lose-this-reply");
      await rig.send([...numbered(1, 3), { seq: 4, note: "lose-this-reply" }]);
      await lost;
      await rig.send(numbered(5, 5));
      assert.equal((await rig.drained()).dead, 0);
      await assertHolds(place, range(0, 10), { afterFault: true });
    });
  });
}
