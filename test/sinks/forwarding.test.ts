// One cygnet forwards to another, which keeps ids and times and drops repeats.
import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import * as v from "valibot";
import { forwardedJson } from "../../src/contracts/via.ts";
import { parseJson } from "../../src/event/json.ts";
import { createDecoder } from "../../src/formats/decoder.ts";
import { inputOptions } from "../../src/formats/options.ts";
import { archivedIn } from "../support/archive.ts";
import { freePort, until } from "../support/basics.ts";
import { TestGateway } from "../support/gateway.ts";
import { TestProxy } from "../support/proxy.ts";
import { AWKWARD_READING } from "./contract.ts";
import { TIME } from "./direct.ts";
import { numbered, range, SLOW, startRig } from "./rig.ts";

const ARCHIVE = { type: "file", path: "archive", batch: { timeout: "20ms" } };

function archived({ folder }: TestGateway) {
  return archivedIn(join(folder.path, "archive"), parseJson);
}

const WAYS = {
  HTTP: { source: "http", sink: (port) => ({ type: "http", url: `http://127.0.0.1:${port}/ingest` }) },
  MQTT: { source: "mqtt-listener", sink: (port) => ({ type: "mqtt", url: `mqtt://127.0.0.1:${port}` }) },
};

for (const [name, { source, sink }] of Object.entries(WAYS)) {
  test(
    `over ${name}, events arrive as they were and once, through lost replies and kills of both ends`,
    SLOW,
    async () => {
      const port = await freePort();
      // It keeps marks, so a repeat in this store is one that the hub accepted.
      const sinks = {
        archive: ARCHIVE,
        history: { type: "libsql", url: "file:history.db", batch: { timeout: "20ms" } },
      };
      await using hub = await TestGateway.start({ gatewayId: "hub", sources: { in: { type: source, port } }, sinks });
      await using link = await TestProxy.start(port);
      await using edge = await startRig(
        { ...sink(link.port), batch: { size: 25, timeout: "20ms" } },
        { gatewayId: "edge" },
      );
      await edge.send(AWKWARD_READING, {
        id: "a/b",
        headers: { "fiware-service": "city", "fiware-servicepath": "/p" },
      });
      const temp = {
        type: "Number",
        value: 1,
        metadata: { unit: { type: "Text", value: "C" }, TimeInstant: { value: "2026-01-01T00:00:00.123456789Z" } },
      };
      await edge.post("/notify", { data: [{ id: "room", type: "Room", temp }] });
      await edge.drained();
      await hub.drained("archive");
      const [awkward, room] = archived(hub).sort((a, b) => a.entityId.localeCompare(b.entityId));
      assert.deepEqual(
        [awkward.gateway, awkward.service, awkward.servicePath, awkward.entityId],
        ["edge", "city", "/p", "a/b"],
      );
      assert.deepEqual(
        Object.entries(awkward.attrs).map(([key, { value }]) => [key, value]),
        Object.entries(parseJson(AWKWARD_READING)),
      );
      assert.deepEqual(
        [room.attrs.temp.metadata, room.attrs.temp.time ?? room.time],
        [temp.metadata, temp.metadata.TimeInstant.value],
      );

      let next = 0;
      for (const victim of [undefined, hub, edge.gateway]) {
        const lost = link.loseReplyTo("lose-this-reply");
        await edge.send([
          ...numbered(next, 99),
          { seq: next + 99, note: "lose-this-reply" },
          ...numbered(next + 100, 100),
        ]);
        await lost;
        await until("the hub to store it", () => archived(hub).some(({ attrs }) => attrs.seq?.value === next + 99));
        await victim?.stop("SIGKILL");
        await victim?.start();
        next += 200;
      }
      assert.equal((await edge.drained()).dead, 0);
      await hub.drained("history");
      await hub.stop();
      const { createClient } = await import("@libsql/client");
      const database = createClient({ url: `file:${join(hub.folder.path, "history.db")}` });
      const { rows } = await database.execute("SELECT seq, event_id, gateway FROM probe ORDER BY rowid");
      database.close();
      assert.deepEqual(
        rows.map(({ seq }) => seq),
        range(0, next),
      );
      const epoch = awkward.eventId.split("-")[0];
      assert.ok(rows.every((row) => row.gateway === "edge" && row.event_id.startsWith(epoch)));
    },
  );
}

test("the format keeps ids, times and large doubles, and names what is wrong with an event", async () => {
  const decoder = await createDecoder([v.parse(inputOptions, { match: "#", format: "cygnet" })], "topic", new Map());
  const read = (body) =>
    decoder.decode({ kind: "topic", address: "t", body: Buffer.from(forwardedJson(body)) }, { receivedAtMs: 0 })
      .readings;
  const origin = {
    eventId: "a-1",
    gateway: "edge",
    receivedAt: "2026-03-14T09:26:54.000Z",
    via: { stream: "s", position: 1 },
  };
  const identity = { service: "s", servicePath: "/", entityId: "e", entityType: "T", time: TIME };
  const event = { ...identity, ...origin, attrs: { a: { value: 1e20 } } };
  assert.deepEqual(read([event]), [{ ...identity, origin, attrs: [{ name: "a", value: 1e20 }] }]);
  const faults = {
    eventId: "",
    time: "2026-02-30T00:00:00.000Z",
    receivedAt: "2026-13-01T00:00:00.000Z",
    entityId: 7,
    via: { stream: "s", position: 0.5 },
    attrs: [],
  };
  for (const [member, value] of Object.entries(faults))
    assert.throws(() => read({ ...event, [member]: value }), new RegExp(`event's "${member}`));
});
