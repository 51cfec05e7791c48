import assert from "node:assert/strict";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Rig, range } from "../channel/rig.ts";
import { until } from "../support/basics.ts";
import { launch } from "../support/gateway.ts";
import { get, jsonLines, jsonOf, post, startWithRules } from "./support.ts";

const numbers = (items) => items.map((item) => (item.event ?? item).attrs.n.value);
const states = ({ sinks }) => Object.values(sinks).map(({ state }) => state);

test("tap prints the matching events with their real ids, exact numbers and no control characters", async () => {
  await using rig = await Rig.start();
  const filter = ["--type", "Pump", "--entity", "p.*", "--count", "2", "--duration", "60s"];
  const taps = [["--json"], []].map((json) => launch(["tap", ...filter, ...json, "--config", rig.gateway.configPath]));
  await until("the taps to listen", () => taps.every(({ output }) => output.stderr.includes("waiting")));
  await post(rig, "/ingest/Pump/px1", { n: 1 });
  await post(rig, "/ingest/Pump/p.1%1B", '{"n":2,"serial":9007199254740993}');
  await post(rig, "/ingest/Room/p.2", { n: 3 });
  await post(rig, "/ingest/Pump/p.3", { n: 4 });
  const [json, plain] = await Promise.all(taps.map(({ ended }) => ended));
  assert.deepEqual(numbers(jsonLines(json.stdout)), [2, 4]);
  assert.match(plain.stdout, /Pump p\.1\\u001b {2}n=2 serial=9007199254740993\n/);
  await rig.deliver();
  assert.deepEqual(
    jsonLines(json.stdout).map(({ eventId }) => eventId),
    [1, 3].map((index) => rig.events.cloud[index].eventId),
  );

  const waiting = rig.gateway.admin("/v1/tap?wait=30s").catch(() => {});
  assert.equal((await rig.gateway.stop()).code, 0);
  await waiting;
  const stopped = await rig.gateway.command("tap");
  assert.equal(stopped.code, 1);
  assert.match(stopped.stderr, /^no gateway answers at 127/);
});

test("browse pages through a backlog and leaves it there, also on a stopped gateway", async () => {
  await using rig = await Rig.start();
  await rig.postAll([1, 2, 3]);
  await post(
    rig,
    "/ingest/Pump/p1",
    range(4, 7).map((n) => ({ n })),
  );
  const first = await rig.gateway.command("browse", "cloud", "--limit", "5", "--json");
  assert.deepEqual(numbers(jsonLines(first.stdout)), range(1, 5));
  await rig.gateway.stop();
  const [, cursor] = /--after (\S+)/.exec(first.stderr);
  assert.deepEqual(numbers(await jsonOf(rig, "browse", "cloud", "--after", cursor)), [6, 7]);
  assert.deepEqual(numbers(await jsonOf(rig, "browse", "cloud", "--type", "R*")), [1, 2, 3]);
  assert.equal((await rig.gateway.command("browse", "cloud", "--limit", "many")).code, 2);
  await rig.gateway.start();
  assert.deepEqual(await rig.deliver(), range(1, 7));
});

test("trace follows an event through rules, queue, dead letters and replay, and admits what it forgot", async () => {
  const rules = [{ name: "rooms", when: { entityId: "room(\\d)" }, set: { entityId: "r$1" }, to: ["cloud", "slow"] }];
  await using rig = await startWithRules(rules, { cloud: {}, slow: {}, unrelated: {} });
  rig.rejects = (number) => number === 2;
  await rig.postAll([1, 2]);
  await rig.deliver();
  const [{ events }] = await jsonOf(rig, "trace", "--entity", "room1");
  assert.deepEqual(events.map(states), [
    ["delivered", "queued", "not-routed"],
    ["dead", "queued", "not-routed"],
  ]);
  assert.deepEqual([events[0].source, events[0].rules, events[0].rulesAre], ["web", ["rooms"], "recorded"]);
  const [first, second] = events.map(({ event }) => event.eventId);
  assert.match((await rig.gateway.command("trace", second)).stdout, /sink cloud: dead letter 1: .*422/);

  await rig.gateway.stop();
  await jsonOf(rig, "dead-letters", "replay");
  const [replayed] = (await jsonOf(rig, "trace", second))[0].events;
  assert.deepEqual(states(replayed), ["queued", "queued", "absent"]);
  assert.deepEqual([replayed.rules, replayed.rulesAre], [["rooms"], "recomputed"]);

  rig.rejects = () => false;
  await rig.gateway.start();
  await rig.deliver("slow");
  const gone = await rig.gateway.command("trace", first);
  assert.equal(gone.code, 1);
  assert.match(gone.stdout, /no such event is waiting.*\nnote: an event that has left the channel/);
  assert.match((await rig.gateway.command("trace", "abc-999")).stdout, /has not given out that id/);
  assert.equal((await rig.gateway.command("trace", "--entity", "r1", "--time", "noon")).code, 2);
});

test("on a long backlog trace finds by id and by time within its limit, and tap counts what it missed", async () => {
  await using rig = await Rig.start();
  await jsonOf(rig, "pause", "cloud");
  const bulk = async () => {
    for (const _ of range(1, 8))
      await post(
        rig,
        "/ingest/Bulk/b",
        range(1, 4000).map((n) => ({ n, note: "32,000 of these pass the 1 MB remembered" })),
      );
  };
  await bulk();
  await post(rig, "/ingest/Pump/needle", { n: 7 });
  await bulk();
  const { missed, events } = await get(rig, "/v1/tap?after=0&entityId=needle&wait=0");
  assert.ok(events.length === 0 && missed > 32_000 && missed < 64_000, `${missed}`);

  const blind = await get(rig, "/v1/trace?entityId=needle&search=10000");
  assert.deepEqual([blind.events, blind.complete], [[], false]);
  assert.match(blind.notes[0], /only about 10000 of the events that wait for sink "cloud"/);
  const [{ event }] = await jsonOf(rig, "browse", "cloud", "--entity", "needle");
  for (const query of [`eventId=${event.eventId}`, `entityId=needle&time=${event.receivedAt}&within=1ms`]) {
    assert.deepEqual((await get(rig, `/v1/trace?${query}&search=10000`)).events.map(states), [["queued"]], query);
  }
  const latest = await get(rig, "/v1/trace?entityId=b&search=5000");
  assert.deepEqual(numbers(latest.events), range(3981, 4000));
});

test("browse and trace show parked events with their destination", async () => {
  await using rig = await Rig.prepare();
  rig.configure({}, {}, { sinks: { files: { type: "file", path: "out", dataModel: "by-service" } } });
  mkdirSync(join(rig.gateway.folder.path, "out"));
  for (const service of ["north", "south"]) writeFileSync(join(rig.gateway.folder.path, "out", service), "in the way");
  await rig.gateway.start();
  for (const [n, service] of ["south", "north", "default", "north"].entries()) {
    const request = { method: "POST", body: JSON.stringify({ n }), headers: { "fiware-service": service } };
    await (await fetch(`http://127.0.0.1:${rig.ports.http}/ingest/Room/a`, request)).text();
  }
  await until("three parked events", async () => (await rig.gateway.status()).sinks.files.parked === 3);
  const pages = [await get(rig, "/v1/sinks/files/events?limit=1")];
  while (pages.at(-1).nextAfter)
    pages.push(await get(rig, `/v1/sinks/files/events?limit=1&after=${pages.at(-1).nextAfter}`));
  const items = pages.flatMap(({ events }) => events);
  assert.deepEqual(numbers(items), [1, 3, 0]);
  const { stdout } = await rig.gateway.command("trace", items[1].event.eventId);
  assert.match(stdout, /sink files: parked for .*north/);
});
