// A cloud broker's commands while the channel is full. The intake here commits nothing until it is told to.
import assert from "node:assert/strict";
import { test } from "node:test";
import { generate } from "mqtt-packet";
import { Framer } from "../../src/protocols/mqtt/framer.ts";
import { HeldIds } from "../../src/sources/mqtt/held-ids.ts";
import { Receiver } from "../../src/sources/mqtt/receiver.ts";
import { Inbox } from "../../src/sources/mqtt-client/inbox.ts";
import { UnreadTime } from "../../src/sources/mqtt-client/unread-time.ts";

const LIFETIME_MS = 300_000;

function fullGateway() {
  const room = Promise.withResolvers();
  const commit = () => room.promise.then(() => ({}));
  const intake = { hasRoom: true, blockedBy: "it is full", room: commit, submit: commit, remember: commit };
  const [clock, submitted] = [{ ms: 0 }, []];
  const submit = async ({ payload, expiresInMs }) => {
    submitted.push([String(payload), expiresInMs]);
    return { state: "queued" };
  };
  const lasting = { unread: new UnreadTime(() => clock.ms), unanswered: new Map() };

  function connect() {
    const acknowledged = [];
    const link = { isEnded: false, acknowledge: (_type, packetId) => link.isEnded || acknowledged.push(packetId) };
    const inbox = new Inbox({
      ...lasting,
      context: { name: "cloud", intake, commands: { submit } },
      receiver: new Receiver({ intake, link, heldIds: new HeldIds("") }),
      sender: { isEcho: () => false },
      wants: () => true,
      commandFor: (topic) => (topic === "down" ? { topic: "cmd", expiresIn: LIFETIME_MS } : undefined),
    });
    /** Tells whether the message was taken. */
    async function offer(topic, messageId, payload, dup = false) {
      const framer = new Framer(1000, true);
      framer.push(generate({ cmd: "publish", qos: 1, retain: false, topic, messageId, payload, dup }));
      const isTaken = inbox.take(framer.next(), false) === undefined;
      await new Promise(setImmediate);
      return isTaken;
    }
    return { link, acknowledged, offer };
  }

  async function makeRoom() {
    Object.assign(intake, { hasRoom: true, blockedBy: undefined });
    room.resolve();
    await new Promise(setImmediate);
  }
  return { intake, clock, submitted, connect, makeRoom };
}

test("a command is taken and acknowledged while other sources' messages wait for room", async () => {
  const { intake, submitted, connect } = fullGateway();
  intake.hasRoom = false;
  const { offer, acknowledged } = connect();
  await offer("down", 1, "open");
  assert.deepEqual([submitted, acknowledged], [[["open", LIFETIME_MS]], [1]]);
});

test("a command whose PUBACK waits behind a reading is not carried out again at the next connection", async () => {
  const { submitted, connect, makeRoom } = fullGateway();
  const [first, second] = [connect(), connect()];
  for (const { offer, link } of [first, second]) {
    const isRepeat = link === second.link;
    await offer("up", 1, "21.5", isRepeat);
    await offer("down", 2, "open", isRepeat);
    link.isEnded = !isRepeat;
  }
  await makeRoom();
  assert.deepEqual([submitted.length, first.acknowledged, second.acknowledged], [1, [], [1, 2]]);
  await second.offer("down", 2, "open", true);
  assert.equal(submitted.length, 2, "once acknowledged, the packet id may stand for a new command");
});

test("the time that a command lies unread behind a reading counts against its lifetime", async () => {
  const { intake, clock, submitted, connect, makeRoom } = fullGateway();
  const { offer } = connect();
  intake.hasRoom = false;
  assert.equal(await offer("up", 1, "21.5"), false);
  clock.ms += 3_600_000;
  await makeRoom();
  await offer("up", 1, "21.5");
  await offer("down", 2, "stale");
  clock.ms += 6000;
  await offer("down", 3, "fresh");
  assert.deepEqual(submitted, [
    ["stale", 0],
    ["fresh", LIFETIME_MS],
  ]);
});
