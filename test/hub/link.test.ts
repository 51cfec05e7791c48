import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { join } from "node:path";
import { test } from "node:test";
import { WebSocket } from "ws-portable";
import { archivedIn } from "../support/archive.ts";
import { until } from "../support/basics.ts";
import { TestProxy } from "../support/proxy.ts";
import { passwordOf, range, SLOW, startHub, startSite, usersOf } from "./rig.ts";

async function holds(hub, numbers: number[]) {
  await hub.drained("store");
  assert.deepEqual(hub.numbers(), numbers);
}

test("events reach the hub as the site has them, whatever their size", SLOW, async () => {
  await using hub = await startHub();
  const login = { url: `ws://127.0.0.1:${hub.port}`, user: "plant-7", password: passwordOf("plant-7") };
  const batch = { timeout: 0 };
  const sinks = { hub: { type: "hub", ...login, batch }, copy: { type: "file", path: "out", batch } };
  await using site = await startSite("plant-7", hub.port, { sinks });
  await site.post("Room/r1", {
    temperature: 21.5,
    on: true,
    list: [1, { a: null }],
    time: "2026-03-14T09:26:53.589123Z",
  });
  await site.post("Camera/c1", { image: randomBytes(600_000).toString("base64") });
  const attribute = { type: "Number", value: 3, metadata: { unit: { type: "Text", value: "m" } } };
  await site.post("Tank/t1", { subscriptionId: "1", data: [{ id: "t1", type: "Tank", level: attribute }] });
  await Promise.all([site.drained("hub"), site.drained("copy")]);
  await hub.drained("store");
  assert.equal(hub.events().length, 3);
  assert.deepEqual(hub.events(), archivedIn(join(site.folder.path, "out")));

  const checked = await site.command("check", "--connect");
  assert.match(checked.stdout, /the hub knows this site as "plant-7"/);
  assert.equal((await hub.sites()).find(({ name }) => name === "plant-7").connected, true);
});

test("a link that drops every second still carries a backlog, once and with few bytes sent twice", SLOW, async () => {
  await using hub = await startHub();
  await using link = await TestProxy.start(hub.port, { roundTripMs: 100, bitsPerSecond: 200_000 });
  await using site = await startSite("plant-7", link.port, { sink: { retry: undefined } });
  await site.command("pause", "hub");
  await site.send(0, 8000);
  const cutter = setInterval(() => link.heal(), 1000);
  try {
    await site.command("resume", "hub");
    await site.drained("hub", 90_000);
  } finally {
    clearInterval(cutter);
  }
  await holds(hub, range(0, 8000));
  const { bytes, connections } = link.counts;
  assert.ok(connections > 3, `${connections} connections`);
  assert.ok(bytes < 8000 * 10 + connections * 20_000, `${bytes} bytes over ${connections} connections`);
});

test("a lost confirmation and a crash of the hub repeat nothing", SLOW, async () => {
  await using hub = await startHub();
  await using link = await TestProxy.start(hub.port);
  await using site = await startSite("plant-7", link.port);
  await site.send(0, 10);
  await site.drained("hub");
  link.passes = (bytes) => bytes[0] !== 0x82 || (bytes[1] & 0x80) !== 0;
  await site.send(10, 10);
  await until("the hub to have them", () => hub.numbers().length === 20);
  await hub.drained("store");
  assert.equal((await site.sink()).queued, 10);
  await Promise.all([hub.stop("SIGKILL"), site.stop("SIGKILL")]);
  link.heal();
  await Promise.all([hub.start(), site.start()]);
  await site.send(20, 10);
  await site.drained("hub");
  await holds(hub, range(0, 30));
});

test("both ends notice an idle link that has died", SLOW, async () => {
  await using hub = await startHub();
  await using link = await TestProxy.start(hub.port);
  await using site = await startSite("plant-7", link.port, { sink: { keepalive: "1s", timeout: "2s" } });
  await hub.siteWhere("plant-7", ({ connected }) => connected);
  link.blackHole();
  await site.waitsWith(/not answered|timed out/);
  await hub.siteWhere("plant-7", ({ connected }) => !connected);
  link.reopen();
  await hub.siteWhere("plant-7", ({ connected }) => connected);
  await until("the site to be well", async () => (await site.sink()).state === "ok");
});

test("an event that the hub can never store is a dead letter at the site, and the others go on", SLOW, async () => {
  await using hub = await startHub({ channel: { maxBytes: "8MB" } });
  await using site = await startSite("plant-7", hub.port);
  await site.post("Pump/p1", [{ n: 0 }, { n: 1, image: randomBytes(3_000_000).toString("base64") }, { n: 2 }]);
  assert.equal((await site.drained("hub", 60_000)).dead, 1);
  assert.match((await site.command("dead-letters", "list")).stdout, /the hub rejects it/);
  await holds(hub, [0, 2]);
});

test("a site writes only under its own name", SLOW, async () => {
  await using hub = await startHub({ source: { token: "shared-token" } });
  const withToken = { user: undefined, password: undefined, token: "shared-token" };
  await using renamed = await startSite("plant-7", hub.port, { gatewayId: "plant-8" });
  await using pretender = await startSite("plant-8", hub.port, { sink: { password: "shared-token" } });
  await using guest = await startSite("guest", hub.port, { sink: withToken });
  await renamed.send(0, 1);
  await renamed.drained("hub");
  const time = "2026-03-14T09:26:53.589Z";
  const names = { service: "default", servicePath: "/", entityId: "p1", entityType: "Pump" };
  await guest.post("a/b", { eventId: "x-1", gateway: "plant-8", ...names, time, receivedAt: time, attrs: {} });
  await guest.send(1, 1);
  await guest.drained("hub");
  await pretender.send(2, 1);
  await pretender.waitsWith(/403.*"plant-8" can be used only with its own credentials/);
  await hub.drained("store");
  assert.deepEqual(
    hub.events().map(({ gateway }) => gateway),
    ["plant-7", "guest/plant-8", "guest"],
  );

  await hub.reloadWith({ users: usersOf("plant-8") });
  await renamed.waitsWith(/401.*wrong or missing credentials/);
  assert.equal((await hub.siteWhere("guest", Boolean)).connected, true);
});

test("what is not a site's link is turned away with the cause, and harms nobody else", SLOW, async () => {
  await using hub = await startHub();
  await using site = await startSite("plant-7", hub.port);
  const url = `127.0.0.1:${hub.port}`;
  assert.equal((await fetch(`http://${url}/ingest`, { method: "POST", body: "{}" })).status, 426);
  const headers = { "cygnet-gateway": "x", authorization: `Basic ${btoa(`plant-8:${passwordOf("plant-8")}`)}` };
  const [tooOld] = await once(new WebSocket(`ws://${url}`, ["cygnet.0"], { headers }), "error");
  assert.match(tooOld.message, /400/);
  for (const message of [Buffer.from("\x10not deflated"), Buffer.from("\0nor this"), Buffer.alloc(100_000, 16)]) {
    // A later release offers its newer version first, and may send kinds of message that this one doesn't know.
    const socket = new WebSocket(`ws://${url}`, ["cygnet.2", "cygnet.1"], { headers }).on("error", () => {});
    await once(socket, "message");
    socket.send(Buffer.of(99, 1, 2));
    socket.send(Buffer.of(1));
    assert.deepEqual([...(await once(socket, "message"))[0]], [1]);
    socket.send(message);
    await new Promise((closed) => socket.once("close", closed));
  }
  assert.match((await hub.status()).sources.sites.lastRefusal.reason, /site "plant-8": a note cannot be read/);
  await site.send(0, 3);
  await site.drained("hub");
  await holds(hub, range(0, 3));
});
