import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { test } from "node:test";
import { freePort } from "../support/basics.ts";
import { TestProxy } from "../support/proxy.ts";
import { range, SLOW, startHub, startSite } from "./rig.ts";

const exportRoute = (file: string) => `/v1/sinks/hub/export?path=${encodeURIComponent(file)}`;

async function succeeds(gateway, ...args: string[]) {
  const { code, stdout, stderr } = await gateway.command(...args, "--json");
  assert.equal(code, 0, stderr);
  return JSON.parse(stdout);
}

async function fails(gateway, cause: RegExp, ...args: string[]) {
  const { code, stderr } = await gateway.command(...args);
  assert.notEqual(code, 0);
  assert.match(stderr, cause);
}

test("a backlog travels in a file, and neither a second import nor the link repeats it", SLOW, async () => {
  await using hub = await startHub();
  await using link = await TestProxy.start(hub.port);
  link.blackHole();
  const rules = JSON.stringify({ rules: [{ when: { attrs: { n: { eq: 1500 } } }, urgent: true }] });
  const config = { gatewayId: "box", rules: "rules.json", sink: { order: "live-first", timeout: "1s" } };
  await using site = await startSite("plant-7", link.port, config, { "rules.json": rules });
  const file = join(site.folder.path, "backlog.cygnet");
  await site.send(0, 3000);
  await site.stop("SIGKILL");
  assert.equal((await succeeds(site, "export", "hub", file)).events, 3000);
  const imported = await succeeds(hub, "import", file);
  assert.deepEqual(imported, { site: "plant-7", events: 3000, repeats: 0, receipt: `${file}.receipt` });

  await site.start();
  await site.send(3000, 100);
  assert.deepEqual(await succeeds(site, "export", "hub", "--confirm", imported.receipt), {
    released: 3000,
    queued: 100,
  });
  assert.deepEqual(await succeeds(site, "export", "hub", "--confirm", imported.receipt), { released: 0, queued: 100 });
  assert.equal((await succeeds(site, "export", "hub", file)).events, 100);
  await hub.stop();
  assert.equal((await succeeds(hub, "import", file, "--source", "sites")).repeats, 0);
  await hub.start();
  assert.equal((await succeeds(hub, "import", file)).repeats, 100);

  await site.send(3100, 10);
  link.heal();
  assert.equal((await site.drained("hub")).delivered, 3110);
  await hub.drained("store");
  assert.deepEqual(
    hub.numbers().sort((a, b) => a - b),
    range(0, 3110),
  );
});

test("events that arrive while an export is written are not repeated by a live-first link", SLOW, async () => {
  await using hub = await startHub();
  await using link = await TestProxy.start(hub.port);
  link.blackHole();
  await using site = await startSite("plant-7", link.port, { sink: { order: "live-first", timeout: "1s" } });
  const file = join(site.folder.path, "backlog.cygnet");
  await site.send(0, 3000);
  await site.command("pause", "hub");
  let [sent, isSending] = [3000, true];
  const senders = range(0, 4).map(async () => {
    while (isSending) await site.send(sent++, 1);
  });
  // The second has to read the first before it replaces it, which leaves more time for events to arrive.
  for (let round = 0; round < 2; round++) await (await site.admin(exportRoute(file), { method: "POST" })).text();
  isSending = false;
  await Promise.all(senders);
  assert.ok((await succeeds(hub, "import", file)).events >= 3000);

  link.heal();
  await site.command("resume", "hub");
  await site.drained("hub");
  await hub.drained("store");
  assert.equal(hub.numbers().length, sent);
});

test("an imported urgent event is not written over newer ones where the last write wins", SLOW, async () => {
  const written: number[] = [];
  await using store = createServer(async (request, response) => {
    written.push((await json(request)).n);
    response.end();
  }).listen(0, "127.0.0.1");
  await once(store, "listening");
  const url = `http://127.0.0.1:${store.address().port}/{entityId}`;
  const put = { type: "http", method: "PUT", url, eventsPerRequest: 1, body: { n: "{values.n}" } };
  await using hub = await startHub({ sinks: { store: put } });
  const rules = JSON.stringify({ rules: [{ when: { attrs: { n: { eq: 2 } } }, urgent: true }] });
  await using site = await startSite("plant-7", await freePort(), { rules: "rules.json" }, { "rules.json": rules });
  const file = join(site.folder.path, "backlog.cygnet");
  await site.send(0, 5);
  await succeeds(site, "export", "hub", file);
  await succeeds(hub, "import", file);
  await hub.drained("store");
  assert.deepEqual(written, [2, 3, 4]);
});

test("a damaged file or receipt is refused with the cause, and nothing of it counts", SLOW, async () => {
  await using hub = await startHub();
  await using site = await startSite("plant-7", hub.port, { sink: { user: undefined, password: undefined } });
  const [file, damaged] = ["backlog", "damaged"].map((name) => join(site.folder.path, name));
  await site.send(0, 5000);
  await succeeds(site, "export", "hub", file);
  await fails(site, /exists, and is no export/, "export", "hub", site.configPath);
  const whole = readFileSync(file);
  for (const [bytes, cause] of [
    [whole.subarray(0, -1000), /cut off/],
    [whole.with(-100, whole.at(-100) ^ 1), /checksum does not match/],
    [Buffer.concat([whole, whole]), /goes on after its end/],
    ["", /empty/],
    ["time,n\n1,2\n", /not a file from "cygnet export"/],
  ] as const) {
    writeFileSync(damaged, bytes);
    await fails(hub, cause, "import", damaged);
  }
  await fails(hub, /only with its own credentials/, "import", file);
  assert.equal((await hub.status()).accepted, 0);

  const { receipt } = await succeeds(hub, "import", file, "--site", "plant-7");
  writeFileSync(damaged, readFileSync(receipt, "utf8").replace("5000]", "6000]"));
  await fails(site, /checksum does not match/, "export", "hub", "--confirm", damaged);
  await fails(site, /the export itself/, "export", "hub", "--confirm", file);
  assert.equal((await site.sink()).queued, 5000);
});
