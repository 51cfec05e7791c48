import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { rmSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import mqtt from "mqtt";
import { scratchFolder, until } from "../support/basics.ts";
import { noise, Rig, range } from "./rig.ts";

/** Posts until the gateway pushes back. Gives the last number acknowledged, and the most bytes seen on disk. */
async function fill(rig: Rig, first = 1, noiseBytes = 10_000) {
  let mostBytes = 0;
  for (let number = first; number < first + 3000; number++) {
    const reply = await rig.post(number, noiseBytes);
    mostBytes = Math.max(mostBytes, rig.bytesOnDisk());
    if (reply.status !== 200) return { last: number - 1, mostBytes, reply };
  }
  throw new Error("the channel never filled");
}

const isReady = async (rig: Rig) => (await rig.gateway.admin("/readyz")).status === 200;

for (const noiseBytes of [300, 10_000]) {
  test(`a channel full of ${noiseBytes}-byte readings stays within maxBytes, pushes back, and resumes`, async () => {
    await using rig = await Rig.start({ maxBytes: "1MB" });
    const { last, mostBytes, reply } = await fill(rig, 1, noiseBytes);
    assert.ok(mostBytes <= 1e6 && last * noiseBytes > 250_000, `${last} readings in ${mostBytes} bytes`);
    assert.equal(reply.status, 503);
    assert.match(reply.text, /channel is full/);
    assert.ok(Number(reply.headers.get("retry-after")) > 0);

    assert.deepEqual(await rig.deliver(), range(1, last));
    await until("readiness", () => isReady(rig));
    await rig.postAll([last + 1]);
    assert.ok(rig.bytesOnDisk() <= 1e6);
  });
}

test("an MQTT sender waits while the channel is full, and is acknowledged when it drains", async () => {
  await using rig = await Rig.start({ maxBytes: "1MB" });
  const client = await mqtt.connectAsync(`mqtt://127.0.0.1:${rig.ports.mqtt}`, { reconnectPeriod: 0 });
  let acknowledged = 0;
  const sent = range(1, 200).map((n) =>
    client.publishAsync("room1", JSON.stringify({ n, noise: noise(n, 10_000) }), { qos: 1 }).then(() => acknowledged++),
  );
  const status = await until("the channel to fill", async () => {
    const status = await rig.gateway.status();
    return status.channel.state === "blocked" && status;
  });
  assert.ok(acknowledged <= status.accepted && status.accepted < 100);
  assert.equal(await isReady(rig), false);
  rig.up.add("cloud");
  await Promise.all(sent);
  await client.endAsync();
  assert.deepEqual(await rig.deliver(), range(1, 200));
});

test("drop-oldest keeps the newest, stays within maxBytes, and counts the rest", async () => {
  await using rig = await Rig.start({ maxBytes: "1MB", whenFull: "drop-oldest" });
  for (const number of range(1, 200)) {
    await rig.postAll([number], 10_000);
    assert.ok(rig.bytesOnDisk() <= 1e6);
  }
  const delivered = await rig.deliver();
  const { dropped } = (await rig.gateway.status()).sinks.cloud;
  assert.ok(dropped > 100 && delivered.length > 30);
  assert.deepEqual(delivered, range(dropped + 1, 200));
});

test("an optional sink's backlog is dropped only where that frees bytes", async () => {
  await using rig = await Rig.start({ maxBytes: "1MB" }, { cloud: {}, optional: { whenFull: "drop-oldest" } });
  const { last } = await fill(rig);
  assert.equal((await rig.gateway.status()).sinks.optional.dropped, 0);

  await rig.deliver();
  await until("readiness", () => isReady(rig));
  for (const number of range(last + 1, last + 100)) {
    await until("room", async () => (await rig.post(number, 10_000)).status === 200);
  }
  assert.deepEqual(await rig.deliver(), range(1, last + 100));
  const optional = await rig.deliver("optional");
  const { dropped } = (await rig.gateway.status()).sinks.optional;
  assert.ok(dropped >= last);
  assert.deepEqual(optional, range(dropped + 1, last + 100));
});

test("a message too large for a small channel is refused, and blocks nothing", async () => {
  await using rig = await Rig.start({ maxBytes: "1MB" });
  const { status, text } = await rig.post(1, 300_000);
  assert.equal(status, 413);
  assert.match(text, /channel\.maxBytes/);
  const client = await mqtt.connectAsync(`mqtt://127.0.0.1:${rig.ports.mqtt}`, { reconnectPeriod: 0 });
  await client.publishAsync("room1", JSON.stringify({ n: 2, noise: noise(2, 300_000) }), { qos: 1 });
  await client.endAsync();
  await rig.postAll([3]);
  assert.deepEqual(await rig.deliver(), [3]);
  const letter = JSON.parse((await rig.gateway.command("dead-letters", "list", "--json")).stdout);
  assert.equal(letter.message.cut, true);
  assert.match(letter.reason, /too large for this channel/);
});

test("a message whose topic is too large for a small channel is a dead letter too", async () => {
  await using rig = await Rig.start({ maxBytes: "1MB" });
  const client = await mqtt.connectAsync(`mqtt://127.0.0.1:${rig.ports.mqtt}`, { reconnectPeriod: 0 });
  // JSON writes each of these characters as six.
  await client.publishAsync("\u0001".repeat(60_000), "{", { qos: 1 });
  await client.endAsync();
  assert.equal((await rig.gateway.status()).channel.deadLetters.unreadable, 1);
});

test("a lowered maxBytes keeps the backlog, and the file shrinks as it drains", async () => {
  await using rig = await Rig.start({ maxBytes: "20MB" });
  await rig.postAll(range(1, 60), 50_000);
  await rig.gateway.stop();
  rig.configure({ maxBytes: "1MB" });
  await rig.gateway.start();
  assert.equal((await rig.post(61)).status, 503);
  assert.deepEqual(await rig.deliver(), range(1, 60));
  await until("the file to shrink", () => rig.bytesOnDisk() <= 1e6);
});

function smallDisk() {
  const folder = scratchFolder();
  const isMounted = spawnSync("mount", ["-t", "tmpfs", "-o", "size=8m", "tmpfs", folder.path]).status === 0;
  const remove = () => {
    if (isMounted) spawnSync("umount", ["--lazy", folder.path]);
    folder.remove();
  };
  return { path: folder.path, isMounted, [Symbol.dispose]: remove };
}

function canMount() {
  using disk = smallDisk();
  return disk.isMounted;
}

const skip = !canMount() && "needs the right to mount a tmpfs";

test("a disk that fills before maxBytes pushes back, drains and resumes", { skip }, async () => {
  using disk = smallDisk();
  await using rig = await Rig.start({ path: `${disk.path}/channel.db` });
  const { last, reply } = await fill(rig, 1, 50_000);
  assert.ok(last > 50);
  assert.match(reply.text, /disk is full/);
  assert.deepEqual(await rig.deliver(), range(1, last));
  await until("readiness", () => isReady(rig));
  assert.ok((await fill(Object.assign(rig, { up: new Set() }), last + 1, 50_000)).last > 1.8 * last);
});

for (const restarts of [false, true]) {
  test(`a disk that another program fills still lets the channel drain${restarts ? ", after a kill too" : ""}`, {
    skip,
  }, async () => {
    using disk = smallDisk();
    await using rig = await Rig.start({ path: `${disk.path}/channel.db` });
    await rig.postAll(range(1, 50), 5000);
    assert.throws(() => writeFileSync(`${disk.path}/hog`, Buffer.alloc(9e6, 1)), { code: "ENOSPC" });
    const { last } = await fill(rig, 51, 5000);
    if (restarts) {
      await rig.gateway.stop("SIGKILL");
      await rig.gateway.start();
    }
    assert.deepEqual(await rig.deliver(), range(1, last));
    rmSync(`${disk.path}/hog`);
    await until("room", async () => (await rig.post(last + 1, 5000)).status === 200);
    await until("the ballast", () => rig.files().some(({ name, size }) => name.endsWith("-ballast") && size > 300_000));
    assert.deepEqual(await rig.deliver(), range(1, last + 1));
  });
}

test("after a clean stop it starts on a full disk and drains, time after time", { skip }, async () => {
  using disk = smallDisk();
  await using rig = await Rig.start({ path: `${disk.path}/channel.db` });
  await rig.postAll(range(1, 50), 5000);
  for (const hog of ["first", "second", "third"]) {
    await rig.gateway.stop();
    assert.throws(() => writeFileSync(`${disk.path}/${hog}`, Buffer.alloc(9e6, 1)), { code: "ENOSPC" });
    await rig.gateway.start();
  }
  assert.deepEqual(await rig.deliver(), range(1, 50));
});
