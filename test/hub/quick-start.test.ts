// Runs the README's site and hub as they are written, with other ports and a private authority.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { parse } from "jsonc-parser";
import { connectAsync } from "mqtt";
import { blocksOf } from "../docs/pages.ts";
import { freePort, until } from "../support/basics.ts";
import { makeCertificates, withoutOpenssl } from "../support/certificates.ts";
import { TestGateway } from "../support/gateway.ts";
import { TestPostgres, withoutPostgres } from "../support/postgres.ts";
import { SLOW } from "./rig.ts";

const shown = (type: string) =>
  parse(blocksOf("jsonc").find(({ page, code }) => page === "README.md" && code.includes(`"type": "${type}"`)).code);

test("the README's site and hub carry a reading into PostgreSQL", {
  ...SLOW,
  skip: withoutOpenssl || withoutPostgres,
}, async () => {
  using certificates = makeCertificates();
  await using postgres = await TestPostgres.start();
  const [hubConfig, siteConfig, hubPort, mqttPort] = [shown("edges"), shown("hub"), await freePort(), await freePort()];
  Object.assign(hubConfig.sources.sites, { host: "127.0.0.1", port: hubPort });
  siteConfig.sources.devices.port = mqttPort;
  siteConfig.sinks.hub.url = siteConfig.sinks.hub.url.replace("hub.example.org:5060", `localhost:${hubPort}`);
  siteConfig.sinks.hub.tls = { ca: certificates.ca };
  const env = { DATABASE_URL: postgres.url, HUB_PASSWORD: "a-secret" };
  const files = { "hub.pem": readFileSync(certificates.server.cert), "hub.key": readFileSync(certificates.server.key) };
  await using hub = await TestGateway.start(hubConfig, files, { env });
  await using _site = await TestGateway.start(siteConfig, {}, { env });

  const device = await connectAsync(`mqtt://127.0.0.1:${mqttPort}`);
  await device.publishAsync("site/Room/room1", '{"temperature":21.5}', { qos: 1 });
  await device.endAsync();
  const row = await until(
    "the row",
    async () => (await postgres.query("SELECT gateway, entity_id, temperature FROM room"))[0],
    60_000,
  );
  assert.deepEqual(row, { gateway: "plant-7", entity_id: "room1", temperature: 21.5 });
  assert.match((await hub.command("sites")).stdout, /^plant-7 +connected/m);
});
