import assert from "node:assert/strict";
import { after, test } from "node:test";
import mqtt from "mqtt";
import { Rig } from "../channel/rig.ts";
import { chromiumPath, startBrowser } from "../support/browser.ts";
import { skipWithout } from "../support/programs.ts";
import { post, startWithRules } from "./support.ts";

const options = { skip: skipWithout("Chromium", chromiumPath), timeout: 180_000 };
const MARKUP = "<img src=x><b>bold";

let browser;
after(async () => (await browser)?.close());

/** Also collects what the browser complains of, which includes breaches of the page's policy. */
async function open(rig: Rig, settings = {}) {
  browser ??= startBrowser();
  const page = await (await browser).newPage(settings);
  const origin = `http://127.0.0.1:${rig.gateway.adminPort}`;
  const complaints: string[] = [];
  page.setDefaultTimeout(60_000);
  page.on("console", (message) => message.type() === "error" && complaints.push(message.text()));
  page.on("pageerror", (error) => complaints.push(error.message));
  page.on("request", (request) => request.url().startsWith(origin) || complaints.push(request.url()));
  const response = await page.goto(origin);
  const sees = (text: string | RegExp, within = page.locator("body")) => within.filter({ hasText: text }).waitFor();
  const click = (name: string, role = "button") => page.getByRole(role, { name }).first().click();
  return { page, response, complaints, sees, click, [Symbol.asyncDispose]: () => page.close() };
}

test("the console shows an outage and its end, pauses a sink, and replays a dead letter", options, async () => {
  await using rig = await Rig.start({}, { cloud: { retry: { intervals: ["1h"] } } });
  await using tab = await open(rig);
  const { page, sees, click } = tab;
  const [sink, health] = [page.getByRole("article", { name: "sink cloud" }), page.getByRole("status")];
  await sees("healthy", health);

  rig.rejects = (number) => number === 2;
  await rig.postAll([1, 2, 3]);
  await sees(/waiting.*queued3.*not draining/, sink);
  await sees(/sink cloud waits: .*503.*The next retry is in \d+ min/);
  await sees("1 problem", health);
  await page.waitForFunction(() =>
    /,25\.0$/.test(document.querySelector("[aria-label=Backlog] polyline")?.getAttribute("points")),
  );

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
  await using tab = await open(rig, { httpCredentials, viewport: { width: 360, height: 700 }, colorScheme: "dark" });
  const { page, sees, click } = tab;
  async function fits(text: string | RegExp) {
    await sees(text);
    assert.equal(await page.locator("main img").count(), 0);
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);
  }
  assert.match(tab.response.headers()["content-security-policy"], /^default-src 'none'; script-src 'self';/);
  await fits(/source devices refused a message.*short names 1/);
  await click("Devices", "link");
  await fits(`${MARKUP}Roomn 1${MARKUP} ${MARKUP}serial 9007199254740993`);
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
  const status = await rig.gateway.admin("/v1/status", { headers: { authorization: "Bearer let-me-in" } });
  assert.deepEqual([(await status.json()).accepted, tab.complaints], [1, []]);
});
