// Runs routing/examples/pumping-station. Only its ports and times are changed.
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { parse } from "jsonc-parser";
import mqtt from "mqtt";
import { freePort, until } from "../support/basics.ts";
import { runCygnet, TestGateway } from "../support/gateway.ts";
import { TestModbus, withoutPlc } from "../support/plc.ts";
import { root } from "../support/programs.ts";

const example = join(root, "routing/examples/pumping-station");
const {
  "cygnet.json": siteText,
  "hub.json": hubText,
  ...files
} = Object.fromEntries(readdirSync(example).map((name) => [name, readFileSync(join(example, name), "utf8")]));

test("the pumping station's readings, flow and two alarms reach its hub", { skip: withoutPlc }, async () => {
  await using plc = await TestModbus.start("tcp");
  const [loraPort, hubPort] = [await freePort(), await freePort()];
  const env = { PLC_URL: plc.url, HUB_URL: `ws://127.0.0.1:${hubPort}`, STATION_7_PASSWORD: "a-secret" };
  const [siteConfig, hubConfig] = [parse(siteText), parse(hubText)];
  Object.assign(siteConfig.sources.plc, { every: "200ms", timeout: "10s", maxBackoff: "200ms" });
  siteConfig.sources.lora.port = loraPort;
  siteConfig.sinks.hub.batch = { timeout: "200ms" };
  siteConfig.alarms["plc-silent"].silentFor = "2s";
  hubConfig.sources.sites.port = hubPort;
  hubConfig.sinks.history.batch = { timeout: 0 };
  const tables = ["pump", "well", "alarm"];
  const queries = Object.fromEntries(
    tables.map((from) => [from, { sink: "history", from, orderBy: [{ time: "asc" }] }]),
  );
  await using hub = await TestGateway.start({ ...hubConfig, admin: {}, queries }, {}, { env });
  await using site = await TestGateway.start(siteConfig, files, { env });
  const rowsWhen = (table: string, isEnough: (rows) => unknown) =>
    until(`rows of ${table} at the hub`, async () => {
      const rows = await (await hub.admin(`/v1/queries/${table}`)).json();
      if (isEnough(rows)) return rows;
      const { sources, sinks } = await site.status();
      throw new Error(JSON.stringify({ rows, plc: sources.plc, hub: sinks.hub }));
    });

  const pump = await rowsWhen("pump", (rows) => rows.length >= 4);
  assert.deepEqual([pump[0].running, pump[0].current, pump[0].flow], [true, 3.3, null]);
  for (const [index, { litres, flow, time }] of pump.slice(1).entries()) {
    const hours = (Date.parse(time) - Date.parse(pump[index].time)) / 3_600_000;
    assert.ok(flow > 0 && Math.abs(flow - (litres - pump[index].litres) / 1000 / hours) < 0.006, JSON.stringify(pump));
  }

  const lora = await mqtt.connectAsync(`mqtt://127.0.0.1:${loraPort}`, { reconnectPeriod: 0 });
  const minute = (number: number) => `2026-03-14T09:0${number}:00.000Z`;
  for (const [index, distance] of [2000, 900, 800, 0, 1100, 1300].entries()) {
    const data = Buffer.from([14, 16, distance >> 8, distance & 255]).toString("base64");
    const uplink = { time: minute(index), deviceInfo: { devEui: "0a01" }, devAddr: "01", txInfo: {}, fPort: 2, data };
    await lora.publishAsync("application/1/device/0a01/event/up", JSON.stringify(uplink), { qos: 1 });
  }
  await lora.endAsync();
  const well = await rowsWhen("well", (rows) => rows.length === 6);
  assert.deepEqual(
    well.map(({ level }) => level),
    [3, 4.1, 4.2, null, 3.9, 3.7],
  );

  const lastSilence = (rows) => rows.findLast(({ alarm }) => alarm === "plc-silent");
  await plc.kill();
  await rowsWhen("alarm", (rows) => lastSilence(rows).active);
  await plc.start();
  const alarms = await rowsWhen("alarm", (rows) => !lastSilence(rows).active);
  const water = alarms.filter(({ alarm }) => alarm === "high-water").map(({ time, active }) => [time, active]);
  assert.deepEqual(water, [
    [minute(2), true],
    [minute(5), false],
  ]);

  assert.equal((await site.status()).refused, 0);

  const { code, stdout } = await runCygnet(["test"], { cwd: example, env });
  assert.equal(code, 0, stdout);
});
