import assert from "node:assert/strict";
import { test } from "node:test";
import { InfluxDB, Point } from "@influxdata/influxdb-client";
import { InfluxDB as InfluxDB1 } from "influx";
import { freePort } from "../support/basics.ts";
import { archived, gatewayWith, slow } from "./harness.ts";

const TIME = "2026-06-10T10:00:00.000Z";
const summary = (events) =>
  events.map(({ entityType, entityId, time, attrs }) => [entityType, entityId, time, attrs.level.value]);

test(
  "InfluxDB's clients write to a source on its defaults, in their precision and with their logins",
  slow,
  async () => {
    const port = await freePort();
    const url = `http://127.0.0.1:${port}`;
    await using gateway = await gatewayWith({ type: "http", port, token: "t0ken-word", users: { ada: "s3cret-word" } });
    async function writeAs(token: string, level: number) {
      const writer = new InfluxDB({ url, token }).getWriteApi("org", "bucket", "s", {
        gzipThreshold: 1,
        maxRetries: 0,
      });
      writer.writePoint(new Point("tank").tag("site", "a").floatField("level", level).timestamp(new Date(TIME)));
      await writer.close();
    }
    await writeAs("t0ken-word", 1.5);
    await writeAs("ada:s3cret-word", 2.5);
    await assert.rejects(writeAs("wrong", 0), { statusCode: 401, code: "unauthorized" });

    const old = new InfluxDB1({ host: "127.0.0.1", port, database: "db", username: "ada", password: "s3cret-word" });
    assert.equal((await old.ping(10_000))[0].online, true);
    await old.createDatabase("db");
    await old.writePoints([{ measurement: "tank", fields: { level: 3.5 }, timestamp: new Date(TIME) }], {
      precision: "h",
    });
    await assert.rejects(old.query("SELECT * FROM tank"), /answers none of its queries/);

    const body = `tank,site=b,hall=2 level=4.5 ${Date.parse(TIME)}`;
    const init = { method: "POST", body, headers: { authorization: "Bearer t0ken-word" } };
    assert.equal((await fetch(`${url}/api/v3/write_lp?db=db&precision=millisecond`, init)).status, 204);
    assert.equal((await (await fetch(`${url}/health`)).json()).status, "pass");
    assert.deepEqual(summary(await archived(gateway)), [
      ["tank", "a", TIME, 1.5],
      ["tank", "a", TIME, 2.5],
      ["tank", "tank", TIME, 3.5],
      ["tank", "2:b", TIME, 4.5],
    ]);
  },
);

test("an input of one's own keeps its 200 until the option asks for InfluxDB's replies", slow, async () => {
  const port = await freePort();
  const inputs = [{ match: "/write", format: "line-protocol", fields: { entityId: "site" } }];
  const config = { type: "http", port, inputs };
  const write = () => fetch(`http://127.0.0.1:${port}/write`, { method: "POST", body: "tank,site=a level=1.5" });
  {
    await using _ = await gatewayWith(config);
    assert.equal(await (await write()).text(), '{"accepted":1}');
  }
  await using _ = await gatewayWith({ ...config, influxdb: true });
  assert.equal((await write()).status, 204);
});
