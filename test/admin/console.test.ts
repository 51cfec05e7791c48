import assert from "node:assert/strict";
import { test } from "node:test";
import mqtt from "mqtt";
import { Rig } from "../channel/rig.ts";
import { until } from "../support/basics.ts";
import { post, startWithRules } from "./support.ts";
import { open, withoutChromium } from "./tab.ts";

const options = { skip: withoutChromium, timeout: 180_000 };
const MARKUP = "<img src=x><b>bold";

test("the console shows an outage and its end, pauses a sink, and replays a dead letter", options, async () => {
  await using rig = await Rig.start({}, { cloud: { retry: { intervals: ["1h"] } } });
  await using tab = await open(rig.gateway);
  const { page, sees, click } = tab;
  const [sink, health] = [page.getByRole("article", { name: "sink cloud" }), page.getByRole("status")];
  await sees("healthy", health);

  rig.rejects = (number) => number === 2;
  await rig.postAll([1, 2, 3]);
  await sees(/waiting.*queued3.*not draining/, sink);
  await sees(/sink cloud waits: .*503.*The next retry is in \d+ min/);
  await sees("1 problem", health);
  // The legend gives the value of the point under the pointer.
  const backlog = page.locator("section", { has: page.getByRole("img", { name: "Backlog" }) });
  await until("the backlog's line", async () => {
    const { width } = await backlog.locator(".u-over").boundingBox();
    await backlog.locator(".u-over").hover({ position: { x: width - 1, y: 9 } });
    return (
      (await page.evaluate(() => document.querySelector("[aria-label=Backlog] + .legend").textContent)) === "cloud 3"
    );
  });

  rig.up.add("cloud");
  await click("Retry now");
  await sees(/ok.*delivered2.*queued0.*dead1/, sink);
  await sees("healthy", health);
  await click("Pause");
  await sees("paused", sink);

  await click("Dead letters 1", "link");
  await sees(/room1.*422.*rejected by sink cloud/);
  page.once("dialog", (dialog) => dialog.dismiss());
  await click("Discard all");
  rig.rejects = () => false;
  await page.getByRole("listitem").getByRole("button", { name: "Replay" }).click();
  await sees(/No dead letters/);
  await click("Overview", "link");
  await sees(/paused.*queued1/, sink);
  await click("Resume");
  await sees(/ok.*delivered3/, sink);
  assert.deepEqual([rig.numbers(), tab.complaints], [[1, 3, 2], []]);

  await rig.gateway.stop();
  await sees("no answer", health);
  await rig.gateway.start();
  await sees("healthy", health);
});

test("on a phone and behind a token, every view fits and shows devices' text as text", options, async () => {
  const rules = [{ name: "short names", attributes: [{ name: "t", rename: "temperature" }] }];
  await using rig = await startWithRules(rules, undefined, { admin: { token: "let-me-in" } });
  assert.equal((await rig.gateway.admin("/")).status, 401);
  const values = `{"n":1,"${MARKUP}":"${MARKUP}","serial":9007199254740993,"long":"${"w".repeat(300)}"}`;
  await post(rig, `/ingest/Room/${encodeURIComponent(MARKUP)}`, values);
  const client = await mqtt.connectAsync(`mqtt://127.0.0.1:${rig.ports.mqtt}`);
  await client.publishAsync(MARKUP, `{${MARKUP}`, { qos: 1 });
  await client.endAsync();

  const httpCredentials = { username: "anyone", password: "let-me-in" };
  await using tab = await open(rig.gateway, {
    httpCredentials,
    viewport: { width: 320, height: 700 },
    colorScheme: "dark",
  });
  const { page, sees, click } = tab;
  async function fits(text: string | RegExp) {
    await sees(text);
    assert.equal(await page.locator("main img").count(), 0);
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 320);
    for (const control of await page.locator("nav a:visible, button:visible").all()) {
      const { x, width, height } = await control.boundingBox();
      assert.ok(x + width <= 320 && height >= 44, await control.textContent());
    }
  }
  assert.match(tab.response.headers()["content-security-policy"], /^default-src 'none'; script-src 'self';/);
  await fits(/source devices refused a message.*short names 1/);
  await click("Devices", "link");
  await fits(`${MARKUP}Roomn 1${MARKUP} ${MARKUP}serial 9007199254740993`);
  await click(MARKUP, "link");
  await fits(/sending.*Values.*9007199254740993.*Latest events.*cloud: queued/);
  await page.goBack();
  await page.getByLabel("Search").fill("nothing");
  await sees("No device matches");
  await click("Dead letters", "link");
  await fits(`{${MARKUP}unreadable to source devices`);
  await click("Replay all");
  await sees(/Replayed 0 dead letters. Kept 1: /);

  await click("Playground", "link");
  const result = page.getByRole("region", { name: "Result" });
  await sees("humidity 48", result);
  await page.getByLabel("Headers").fill("Fiware-Service: city");
  await page.getByLabel("Message").fill(`{"t":"${MARKUP}"}`);
  await fits(new RegExp(`Room · city.*temperature ${MARKUP}.*short names.*Goes tocloud`));
  await page.getByLabel("Message").fill("{");
  await sees(/Refused: .*JSON/, result);
  await page.getByLabel("Message").fill('{\n"a": 1,\n"b" 2}');
  await sees(/Refused: .*line 3, column 5/, result);
  const status = await rig.gateway.admin("/v1/status", { headers: { authorization: "Bearer let-me-in" } });
  assert.deepEqual([(await status.json()).accepted, tab.complaints], [1, []]);

  rig.configure({}, undefined, { rules: "rules.json", admin: { token: "another" } });
  await rig.gateway.command("reload");
  await sees(/signed out.*no longer accepts this name or password/s);
  await page.reload();
  await sees(/^The name or password is wrong or has changed/);
});
