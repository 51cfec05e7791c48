import assert from "node:assert/strict";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { connectAsync } from "mqtt";
import { open, withoutChromium } from "../admin/tab.ts";
import { freePort, scratchFolder, until } from "../support/basics.ts";
import { TestPostgres, withoutPostgres } from "../support/postgres.ts";
import { TestProxy } from "../support/proxy.ts";
import { SLOW, startHub, startSite, usersOf } from "./rig.ts";

const NAMES = ["north", "south", "west"];
const FROM_HUB = { rules: [{ from: "hub" }] };

const renaming = (type: string, expected = type) => ({
  rules: [{ when: { entityType: "Pump" }, set: { entityType: type } }],
  examples: [{ path: "/ingest/Pump/p1", body: { n: 1 }, expect: [{ entityType: expected }] }],
});

async function command(hub, site: string, topic: string, expiresIn = "10m") {
  const body = JSON.stringify({ site, topic, payload: `for ${site}`, expiresIn });
  const response = await hub.admin("/v1/commands", {
    method: "POST",
    body,
    headers: { "content-type": "application/json" },
  });
  const { id } = await response.json();
  const status = async () => await (await hub.admin(`/v1/commands/${id}`)).json();
  const becomes = (wanted: string) =>
    until(`the command to be ${wanted}`, async () => {
      const found = await status();
      return found.state === wanted && found;
    });
  return { status, becomes };
}

/** A site with a device that listens for commands. */
async function startSteeredSite(name: string, hubPort: number, cleanUp: AsyncDisposableStack) {
  const [port, link] = [await freePort(), cleanUp.use(await TestProxy.start(hubPort))];
  const config = { ...FROM_HUB, commands: { allow: ["cmd/#"] }, sources: { devices: { type: "mqtt-listener", port } } };
  const site = cleanUp.use(await startSite(name, link.port, config));
  const received: string[] = [];
  const device = await connectAsync(`mqtt://127.0.0.1:${port}`, {
    clientId: "device",
    clean: false,
    reconnectPeriod: 100,
  });
  cleanUp.defer(() => device.endAsync(true));
  device.on("error", () => {}).on("message", (topic, payload) => received.push(`${topic} ${payload}`));
  await device.subscribeAsync("cmd/#", { qos: 1 });
  const goOffline = () => {
    link.heal();
    link.blackHole();
  };
  return Object.assign(site, { link, received, goOffline });
}

test("a hub shows and steers three sites, through an outage, bad rules and restarts", {
  ...SLOW,
  skip: withoutPostgres || withoutChromium,
}, async () => {
  await using cleanUp = new AsyncDisposableStack();
  const postgres = cleanUp.use(await TestPostgres.start());
  const folder = cleanUp.use(scratchFolder());
  const publish = (name: string, rules: object) => writeFileSync(join(folder.path, name), JSON.stringify(rules));
  const hub = cleanUp.use(
    await startHub({
      source: { users: usersOf(...NAMES, "unborn"), siteRules: folder.path },
      alarms: { down: { when: { entityType: "Site" }, silentFor: "6s" } },
      sinks: { store: { type: "postgres", url: postgres.url, batch: { timeout: 0 } } },
    }),
  );
  const [north, south, west] = await Promise.all(NAMES.map((name) => startSteeredSite(name, hub.port, cleanUp)));
  const hasRules = ({ connected, rulesHash, wantedRulesHash, troubles }) =>
    connected && rulesHash !== null && rulesHash === wantedRulesHash && troubles.length === 0;
  for (const name of NAMES) await hub.siteWhere(name, ({ troubles }) => /the hub has no rules for it/.test(troubles));
  assert.match((await north.command("status")).stdout, /no rules have come from the hub/);

  const tab = cleanUp.use(await open(hub));
  const shows = (name: string, text: RegExp) =>
    tab.sees(text, tab.page.getByRole("listitem", { name: `site ${name}` }));
  await tab.click("Sites", "link");
  await shows("west", /no rules for it.*connected$/);

  west.goOffline();
  await hub.siteWhere("west", ({ connected }) => !connected);
  await shows("west", /As it last reported.offline for/);
  await west.send(0, 5);
  publish("default.json", renaming("Good"));
  const { rulesHash: good } = await hub.siteWhere("north", hasRules);
  await hub.siteWhere("south", hasRules);
  assert.deepEqual(
    (await hub.sites()).map(({ name, rulesHash }) => [name, rulesHash]),
    [
      ["west", null],
      ["unborn", null],
      ["north", good],
      ["south", good],
    ],
  );

  await shows("north", new RegExp(`rules${good.slice(0, 8)}connected$`));
  await shows("west", new RegExp(`not yet ${good.slice(0, 8)}`));

  publish("north.json", renaming("Bad", "Other"));
  publish("south.json", { rules: [{ sett: {} }] });
  const refusing = await hub.siteWhere("north", ({ troubles }) => /refuses.*"entityType" to be "Other"/.test(troubles));
  assert.deepEqual([refusing.rulesHash, refusing.wantedRulesHash === good], [good, false]);
  await hub.siteWhere("south", ({ troubles }) => /refuses.*line 1.*sett/.test(troubles));
  await shows("south", new RegExp(`rules${good.slice(0, 8)} not yet.*refuses.*sett`));
  const alarms = () => postgres.query("SELECT entity_id, active FROM alarm WHERE entity_id = 'west' ORDER BY time");
  await until("the alarm for the silent site", async () => (await alarms()).length === 1);

  await tab.click("south", "link");
  await tab.page.getByLabel("Topic").fill("cmd/lamp");
  await tab.page.getByLabel("Payload").fill("on");
  await tab.click("Send");
  await tab.sees("deliveredcmd/lamp", tab.page.getByRole("log"));
  assert.deepEqual(south.received.splice(0), ["cmd/lamp on"]);
  await tab.click("Sites", "link");

  const [valve, stale] = [await command(hub, "west", "cmd/valve"), await command(hub, "west", "cmd/stale", "1s")];
  const forbidden = await command(hub, "west", "firmware/update");
  await stale.becomes("expired");
  await Promise.all([hub.stop("SIGKILL"), north.stop("SIGKILL"), west.stop("SIGKILL")]);
  await tab.sees("no answer", tab.page.getByRole("status"));
  await Promise.all([north.start(), west.start()]);
  await north.send(5, 1);
  assert.match(
    (await hub.command("sites")).stdout,
    new RegExp(`north +down for .* ${good.slice(0, 8)} \\(outdated\\)`),
  );
  await hub.start();
  assert.equal((await hub.siteWhere("west", ({ lastSeenAt }) => lastSeenAt)).connected, false);
  assert.equal((await valve.status()).state, "queued");
  await shows("west", /offline for/);
  await shows("north", /connected$/);

  west.link.heal();
  await valve.becomes("delivered");
  assert.match((await forbidden.becomes("refused")).reason, /commands\.allow/);
  assert.deepEqual([north.received, south.received, west.received], [[], [], ["cmd/valve for west"]]);
  await hub.siteWhere("west", (site) => hasRules(site) && site.queued === 0 && site.monthBytes > 0);
  await shows("west", /^westbacklog0.*connected$/);
  await until("the alarm to clear", async () => (await alarms()).at(-1).active === false);
  await north.drained("hub");
  await hub.drained("store");
  assert.deepEqual(await postgres.query("SELECT gateway, count(*)::int FROM pump GROUP BY 1"), [
    { gateway: "west", count: 5 },
  ]);
  assert.deepEqual(await postgres.query("SELECT gateway FROM good"), [{ gateway: "north" }]);
  assert.match(await (await hub.admin("/metrics")).text(), /^cygnet_site_connected\{site="west",source="sites"\} 1$/m);
  assert.doesNotMatch(west.log.replace(/.*took the rules.*\n/, ""), /took the rules/);
});

test("the outcome of a command that was delivered while the link was down comes back, once", SLOW, async () => {
  await using cleanUp = new AsyncDisposableStack();
  const hub = cleanUp.use(await startHub());
  const site = await startSteeredSite("plant-7", hub.port, cleanUp);
  await hub.siteWhere("plant-7", ({ version }) => version);
  // Only what the hub sends gets through, and it is not masked.
  site.link.passes = (bytes) => bytes[0] === 0x82 && bytes[1] < 0x80;
  const valve = await command(hub, "plant-7", "cmd/valve", "3s");
  await valve.becomes("expired");
  site.link.heal();
  await valve.becomes("delivered");
  assert.deepEqual(site.received, ["cmd/valve for plant-7"]);
});

test("what a hub's rules call urgent obeys the site's budget", SLOW, async () => {
  using folder = scratchFolder();
  mkdirSync(join(folder.path, "fleet"));
  writeFileSync(join(folder.path, "fleet/default.json"), JSON.stringify({ rules: [{ urgent: true }] }));
  await using hub = await startHub({ source: { siteRules: join(folder.path, "fleet") } });
  const sink = { batch: { timeout: "1h", size: 1e6 }, budget: { maxBytes: "3MB" } };
  await using site = await startSite("plant-7", hub.port, { ...FROM_HUB, sink });
  await hub.siteWhere("plant-7", ({ rulesHash }) => rulesHash);
  await site.send(0, 500);
  await until("the first events to arrive at once", () => hub.numbers().length > 0);
  await site.command("pause", "hub");
  const { delivered } = await site.sink();
  assert.ok(delivered > 5 && delivered < 50, `${delivered} were urgent`);
});
