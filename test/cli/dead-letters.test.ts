import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { test } from "node:test";
import mqtt from "mqtt";
import { Rig, range } from "../channel/rig.ts";
import { until } from "../support/basics.ts";

async function list(rig: Rig, ...filter: string[]) {
  const { stdout, stderr, code } = await rig.gateway.command("dead-letters", "list", "--json", ...filter);
  assert.equal(code, 0, stderr);
  return stdout
    .split("\n")
    .filter(Boolean)
    .map((line) => JSON.parse(line));
}

async function publish(rig: Rig, messages: [topic: string, body: string | Buffer][]) {
  const client = await mqtt.connectAsync(`mqtt://127.0.0.1:${rig.ports.mqtt}`, { reconnectPeriod: 0 });
  await Promise.all(messages.map(([topic, body]) => client.publishAsync(topic, body, { qos: 1 })));
  await client.endAsync();
}

test("rejected events are listed by sink, reason and age, replayed with their ids, and purged", async () => {
  await using rig = await Rig.start({}, { cloud: {}, other: {} });
  rig.rejects = (number) => number === 2;
  await rig.postAll([1, 2, 3]);
  await Promise.all([rig.deliver(), rig.deliver("other")]);
  const [letter, ...more] = await list(rig, "--sink", "cloud", "--reason", "422", "--newer-than", "1h");
  assert.deepEqual([letter.sink, letter.event.attrs.n.value, more], ["cloud", 2, []]);
  assert.deepEqual([await list(rig, "--reason", "no such"), await list(rig, "--older-than", "1h")], [[], []]);

  rig.rejects = () => false;
  const replayed = await rig.gateway.command("dead-letters", "replay", "--sink", "cloud", "--json");
  assert.deepEqual(JSON.parse(replayed.stdout), { replayed: 1, failed: 0, failures: [] });
  assert.deepEqual(
    [await rig.deliver(), rig.numbers("other")],
    [
      [1, 3, 2],
      [1, 3],
    ],
  );
  assert.equal(rig.events.cloud[2].eventId, letter.event.eventId);

  assert.equal((await rig.gateway.admin("/v1/dead-letters/purge?snik=cloud", { method: "POST" })).status, 400);
  assert.equal((await rig.gateway.command("dead-letters", "purge", "--older-than", "soon")).code, 2);
  assert.equal((await rig.gateway.command("dead-letters", "purge")).stdout, "purged 1\n");
  const { cloud, other } = (await rig.gateway.status()).sinks;
  assert.deepEqual([cloud.delivered, cloud.dead, other.dead, other.dropped], [3, 0, 0, 1]);
});

test("an unreadable message is replayed through today's inputs and rules, also with the gateway stopped", async () => {
  await using rig = await Rig.prepare();
  rig.configure({}, undefined, { inputs: [{ match: "site/{entityId}" }] });
  await rig.gateway.start();
  await publish(rig, [
    ["plant/a", '{"n":1}'],
    ["plant/b", Buffer.from([0x7b, 0xff, 0, 0x1b])],
  ]);
  const [first, second] = await list(rig, "--source", "devices");
  assert.deepEqual(
    [first.message.topic, first.message.body, second.message.bodyBase64],
    ["plant/a", '{"n":1}', "e/8AGw=="],
  );
  await rig.gateway.stop();

  const rules = `${rig.gateway.folder.path}/rules.json`;
  writeFileSync(rules, '{"rules":[{"set":{"entityId":"renamed"}}]}');
  rig.configure({}, undefined, { inputs: [{ match: "plant/{entityId}" }], rules });
  const { code, stdout } = await rig.gateway.command("dead-letters", "replay");
  assert.equal(code, 1);
  assert.match(stdout, /replayed 1, and kept 1/);
  await rig.gateway.start();
  await rig.deliver();
  assert.deepEqual(
    rig.events.cloud.map((event) => [event.entityId, event.receivedAt]),
    [["renamed", first.time]],
  );
  assert.deepEqual(
    (await list(rig)).map(({ id }) => id),
    [second.id],
  );
});

test("past their cap the oldest unreadable messages go, counted, and a long list comes whole", async () => {
  await using rig = await Rig.start({ maxBytes: "3MB" });
  await publish(
    rig,
    range(1, 3000).map((number) => ["room", `{${number}`]),
  );
  const { channel, refused } = await rig.gateway.status();
  const { unreadable, discarded, bytes } = channel.deadLetters;
  assert.ok(bytes <= 300_000 && unreadable > 1000 && discarded > 0);
  assert.equal(refused, 3000);
  assert.deepEqual(
    (await list(rig)).map(({ message }) => message.body),
    range(discarded + 1, 3000).map((number) => `{${number}`),
  );
});

test("skip turns the event that a sink is stuck on into a dead letter", async () => {
  await using rig = await Rig.start();
  await rig.postAll([1, 2]);
  const eventId = await until("a failed attempt", async () => (await rig.gateway.status()).sinks.cloud.firstEventId);
  assert.match((await rig.gateway.command("status")).stdout, new RegExp(`sink cloud waits: .*503.*${eventId}`));
  assert.equal((await rig.gateway.command("skip", "cloud", eventId)).code, 0);
  const again = await rig.gateway.command("skip", "cloud", eventId);
  assert.deepEqual([again.code, again.stderr], [1, `no event "${eventId}" is waiting for sink "cloud"\n`]);
  assert.deepEqual(await rig.deliver(), [2]);
  assert.equal((await list(rig))[0].event.eventId, eventId);
});
