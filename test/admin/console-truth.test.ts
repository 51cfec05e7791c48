// The console must never say that all is well when it is not.
import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Rig, range } from "../channel/rig.ts";
import { freePort, until } from "../support/basics.ts";
import { withoutClients } from "../support/clients.ts";
import { TestGateway } from "../support/gateway.ts";
import { TestPostgres, withoutPostgres } from "../support/postgres.ts";
import { open, withoutChromium } from "./tab.ts";

const options = { skip: withoutChromium || withoutPostgres || withoutClients, timeout: 180_000 };

test(
  "against PostgreSQL: a first reading, an outage, its queue, and what replays really come to",
  options,
  async () => {
    await using postgres = await TestPostgres.start();
    const port = await freePort();
    const inputs = [{ match: "/tanks", entityType: "Tank", fields: { entityId: "head.serial", readings: "data" } }];
    const store = { type: "postgres", url: postgres.url, batch: { timeout: "20ms" }, retry: { intervals: ["200ms"] } };
    const config = { sources: { web: { type: "http", port, inputs } }, rules: "rules.json", sinks: { store } };
    await using gateway = await TestGateway.start(config, { "rules.json": '{"rules":[]}' });
    async function send(serial: string, data: object) {
      const body = JSON.stringify({ head: { serial }, data });
      await (await fetch(`http://127.0.0.1:${port}/tanks`, { method: "POST", body })).text();
    }
    const letters = async () => (await (await gateway.admin("/v1/dead-letters")).json()).letters;
    await using tab = await open(gateway);
    const { page, sees, click } = tab;
    const health = page.getByRole("status");

    const line = await page.locator("pre.command").textContent();
    assert.equal(execSync(`${line} -s --noproxy '*'`, { encoding: "utf8" }), '{"accepted":1}');
    await gateway.drained("store");
    await click("Playground", "link");
    await sees(/room1.*temperature 21.5/, page.getByRole("region", { name: "Result" }));

    await postgres.stop();
    await send("t1", { humidity: 1 });
    await click("Overview", "link");
    await sees("1 problem", health);
    await page.getByRole("article", { name: "sink store" }).getByRole("link", { name: "1" }).click();
    await sees(/Waiting for store 1 event.*humidity 1store: queued/);
    await click("t1", "link");
    await sees(/In each sinkstore: queued/);
    await postgres.start();
    await sees(/In each sinkstore: delivered/);

    await postgres.query("ALTER TABLE tank ADD CHECK (humidity <= 100)");
    for (const serial of ["t2", "t3", "t4"]) await send(serial, { temperature: 5, humidity: 101 });
    await sees("1 problem", health);
    await click("Dead letters", "link");
    await page.getByLabel("Search").fill(" t3 ");
    await page.reload();
    await until("one row", async () => (await page.getByRole("listitem").count()) === 1);
    await click("Replay all");
    await sees(/Replayed 1 dead letter. 1 rejected again: .*check constraint/);

    writeFileSync(
      join(gateway.folder.path, "rules.json"),
      '{"rules":[{"attributes":[{"name":"humidity","drop":true}]}]}',
    );
    await until("the rules to be read", () => gateway.log.includes("rules.json again"));
    await click("Replay through today's rules");
    await sees("Replayed 1 dead letter. 1 delivered.");
    assert.deepEqual(await postgres.query("SELECT humidity FROM tank WHERE entity_id = 't3'"), [{ humidity: null }]);

    await page.getByLabel("Search").fill("");
    await until("two rows", async () => (await page.getByRole("listitem").count()) === 2);
    const [first, second] = await letters();
    await page.getByRole("listitem").getByRole("button", { name: "Replay" }).first().dblclick({ delay: 150 });
    await sees(/1 rejected again/);
    assert.deepEqual(
      (await letters()).map(({ id, event }) => [id === second.id, event.entityId]),
      [
        [true, "t4"],
        [false, first.event.entityId],
      ],
    );

    await postgres.query("ALTER TABLE tank ADD CHECK (temperature <= 100)");
    page.once("dialog", async (dialog) => {
      await send("late", { temperature: 101 });
      await until("a later letter", async () => (await letters()).length === 3);
      await (dialog.message() === "Discard 2 dead letters for good?" ? dialog.accept() : dialog.dismiss());
    });
    await click("Discard all");
    await sees("Discarded 2 dead letters.");
    assert.deepEqual(
      (await letters()).map(({ event }) => event.entityId),
      ["late"],
    );

    await click("Playground", "link");
    await sees(/temperature 21.5Rules/, page.getByRole("region", { name: "Result" }));
    writeFileSync(join(gateway.folder.path, "rules.json"), '{"rules":[{"set":{"entityType":"Vat"}}]}');
    await sees(/room1Vat/, page.getByRole("region", { name: "Result" }));
    assert.deepEqual(tab.complaints, []);
  },
);

test("dropped events are a red notice, through recovery and a restart, until it is seen", options, async () => {
  await using rig = await Rig.start({ maxBytes: "2MB", whenFull: "drop-oldest" });
  await using tab = await open(rig.gateway);
  const health = tab.page.getByRole("status");
  await rig.postAll(range(1, 60), 40_000);
  await tab.sees(/data is lost.*oldest events are dropped/);
  await rig.deliver();
  await rig.gateway.stop();
  await rig.gateway.start();
  const { dropped } = (await rig.gateway.status()).sinks.cloud;
  await tab.sees(new RegExp(`and ${dropped} events for sink cloud had to go`));
  await tab.sees("1 problem", health);
  await tab.click("I have seen this");
  await tab.sees("healthy", health);
});
