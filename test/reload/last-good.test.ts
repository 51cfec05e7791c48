import assert from "node:assert/strict";
import { existsSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { archived, configWith, slow } from "../sources/harness.ts";
import { freePort, until } from "../support/basics.ts";
import { TestGateway } from "../support/gateway.ts";

const renamingTo = (entityType: string) => JSON.stringify({ rules: [{ set: { entityType } }] });

async function site() {
  const port = await freePort();
  const config = configWith({ type: "http", port }, { rules: "rules.json" });
  const gateway = await TestGateway.start(config, { "rules.json": renamingTo("First") });
  const path = (name: string) => join(gateway.folder.path, name);
  return {
    gateway,
    config,
    path,
    async restart() {
      await gateway.stop("SIGKILL");
      await gateway.start();
    },
    refusal: () => until("a refusal", async () => (await gateway.status()).reload?.error),
    async typeNow() {
      const n = Math.random();
      await (
        await fetch(`http://127.0.0.1:${port}/ingest/a/b`, { method: "POST", body: JSON.stringify({ n }) })
      ).text();
      return (await archived(gateway)).find(({ attrs }) => attrs.n.value === n).entityType;
    },
    [Symbol.asyncDispose]: () => gateway.remove(),
  };
}

test("after a refused rules file and a crash, it starts on the rules it was running, and says so", slow, async () => {
  await using it = await site();
  writeFileSync(it.path("rules.json"), renamingTo("Second"));
  await until("the edit to be read", () => it.gateway.log.includes("rules.json again"));
  writeFileSync(it.path("rules.json"), '{ "rules": [');
  await it.refusal();
  for (const damage of [() => {}, () => rmSync(it.path("rules.json"))]) {
    damage();
    await it.restart();
    assert.equal(await it.typeNow(), "Second");
    assert.match(await it.refusal(), /rules\.json/);
    assert.match(it.gateway.log, /error .*started on the last good copy of .*rules\.json/);
  }
  assert.equal((await it.gateway.command("check")).code, 2);

  writeFileSync(it.path("rules.json"), renamingTo("Third"));
  await until("the mended file to be read", async () => (await it.gateway.status()).reload.ok);
  assert.equal(await it.typeNow(), "Third");
});

test("a configuration is kept only while a reload of it stands refused", slow, async () => {
  await using it = await site();
  it.gateway.configure({ ...it.config, unknown: true });
  assert.equal((await it.gateway.command("reload")).code, 2);
  await it.restart();
  assert.equal(await it.typeNow(), "First");
  assert.match(await it.refusal(), /"unknown"/);

  it.gateway.configure({ ...it.config, rules: [] });
  assert.equal((await it.gateway.command("reload")).code, 0);
  assert.equal(existsSync(it.path("data/channel.db.last-good")), false);
  it.gateway.configure({ ...it.config, unknown: true });
  await assert.rejects(it.restart(), /"unknown"/);
});
