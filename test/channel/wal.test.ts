import assert from "node:assert/strict";
import { test } from "node:test";
import * as v from "valibot";
import { sizeOf } from "../../src/channel/disk.ts";
import { groupCommit } from "../../src/channel/group.ts";
import { noTotals } from "../../src/channel/ledger.ts";
import { channelOptions } from "../../src/channel/options.ts";
import { openChannelService } from "../../src/channel/service.ts";
import { scratchFolder } from "../support/basics.ts";

test("a small commit that touches many pages does not leave the WAL past its fifth", () => {
  const folder = scratchFolder();
  const channel = v.parse(channelOptions, { path: `${folder.path}/channel.db`, maxBytes: "1MB" });
  const service = openChannelService({ channel, sinks: [], droppable: [], isForCommand: false });
  const commit = (state) =>
    service.invoke("append", [groupCommit([{ entries: [], state, bytes: 0 }], "e", noTotals())]);
  const rows = Array.from({ length: 2400 }, (_, n) => ({
    space: "s",
    key: String(10_000 + n),
    value: "x".repeat(100),
  }));
  try {
    for (let at = 0; at < rows.length; at += 100) commit(rows.slice(at, at + 100));
    commit(rows.filter((_, n) => n % 6 === 0).map((row) => ({ ...row, value: null })));
    assert.equal(service.invoke("state", ["s"]).result.size, 2000);
    assert.ok(sizeOf(`${channel.path}-wal`) <= 200_000, `it has ${sizeOf(`${channel.path}-wal`)} bytes`);
  } finally {
    service.close();
    folder.remove();
  }
});
