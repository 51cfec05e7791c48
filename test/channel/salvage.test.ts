// Damage that is found while the channel is open.
import assert from "node:assert/strict";
import { statSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import * as v from "valibot";
import { corruption, quote } from "../../src/channel/database.ts";
import { groupCommit } from "../../src/channel/group.ts";
import { noTotals } from "../../src/channel/ledger.ts";
import { channelOptions } from "../../src/channel/options.ts";
import { openChannelService } from "../../src/channel/service.ts";
import { encodeSegment } from "../../src/event/segment-text.ts";
import { scratchFolder } from "../support/basics.ts";

const reading = { service: "default", servicePath: "/", entityId: "a", entityType: "Room", attrs: [] };
const entry = { reading, gateway: "test", receivedAt: "2026-01-01T00:00:00.000Z", to: ["a", "b"] };
const MAIN = { sink: "a", lane: "" };

function open() {
  const folder = scratchFolder();
  const channel = v.parse(channelOptions, { path: `${folder.path}/channel.db`, maxBytes: "5MB" });
  const service = openChannelService({ channel, sinks: entry.to, droppable: [], isForCommand: false });
  const call = (method: string, ...args) => service.invoke(method, args).result;
  const limits = { maxEvents: 100, maxBytes: 1e6, through: Number.MAX_SAFE_INTEGER };
  return {
    service,
    path: channel.path,
    call,
    append: (count: number) =>
      call("append", groupCommit([{ entries: Array(count).fill(entry), bytes: 0 }], "e", noTotals())),
    held: (queue = MAIN) => call("read", queue, limits).slices.flatMap(({ held }) => held),
    [Symbol.dispose]() {
      service.close();
      folder.remove();
    },
  };
}

test("sequences go on after a total loss, so that a store's marks skip no new event", () => {
  using channel = open();
  channel.append(5);
  channel.service.channelDb.db.tryCheckpoint("TRUNCATE");
  writeFileSync(channel.path, Buffer.alloc(statSync(channel.path).size));
  channel.service.repair(corruption("malformed"));
  channel.append(2);
  assert.deepEqual(channel.held(), [6, 7]);
});

test("a sink that lost its list is not given again what it has parked", () => {
  using channel = open();
  channel.append(3);
  const lane = quote("pump");
  channel.call("settle", MAIN, [], [{ lane, epoch: "e", routedAs: "a", sequences: [2], text: encodeSegment([entry]) }]);
  channel.service.channelDb.db.run("DELETE FROM holds WHERE sink = 'a' AND lane = ''");
  assert.deepEqual([channel.held(), channel.held({ sink: "a", lane })], [[1, 3], [2]]);
  const { accepted, queued, parked, dropped } = channel.service.ledger().sinks.get("a");
  assert.deepEqual([accepted, queued, parked, dropped], [3, 2, 1, 0]);
});
