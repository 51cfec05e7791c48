// Every case through the program itself: `cygnet explain`, and a running source of the case's kind.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import mqtt from "mqtt";
import { freePort, until } from "../support/basics.ts";
import { runCygnet, TestGateway } from "../support/gateway.ts";
import { archived, archivedAtLeast, archiveSink, deadLetters, dropFile, jsonLines, SLOW } from "./live.ts";
import { assertEvents, cases, messageOf, refusalOf, valuesOf } from "./support.ts";

/** A source for each case, each with a sink of its own. */
async function configFor(samples) {
  const config = { sources: {}, sinks: {}, rules: "rules.json" };
  for (const sample of samples) {
    const listener = { type: sample.path ? "http" : "mqtt-listener", port: await freePort() };
    const source = sample.file ? { type: "spool", path: `in/${sample.id}`, minAge: 0 } : listener;
    const isTaken = Object.values(config.sources).some(({ port }) => port && port === source.port);
    if (isTaken) return await configFor(samples);
    config.sources[sample.id] = { ...source, inputs: [sample.input] };
    config.sinks[sample.id] = archiveSink(`out/${sample.id}`);
  }
  const rules = samples.map(({ id }) => ({ when: { source: id }, to: [id] }));
  return [config, { "rules.json": JSON.stringify({ rules }) }];
}

async function explain(sample, gateway) {
  const { kind, address, headers, body } = messageOf(sample);
  const where = kind === "file" ? [dropFile(gateway, address, body)] : [`--${kind}`, address, "-"];
  const flags = Object.entries(headers).flatMap(([name, value]) => ["--header", `${name}: ${value}`]);
  const args = ["explain", "--config", gateway.configPath, "--json", "--source", sample.id, ...flags, ...where];
  const { code, stdout, stderr } = await runCygnet(args, { stdin: body });
  assert.equal(code, sample.refusal ? 1 : 0, `${sample.id}: ${stderr}`);
  const events = jsonLines(stdout).map(({ event }) => event);
  assertEvents(events, { events: [], ...sample });
  if (sample.refusal) assert.match(stderr, refusalOf(sample));
}

test("cygnet explain shows every case that needs no earlier message", SLOW, async () => {
  const pending = cases.filter(({ before }) => !before).values();
  async function work() {
    for (const sample of pending) {
      await using gateway = await TestGateway.prepare(...(await configFor([sample])));
      await explain(sample, gateway);
    }
  }
  await Promise.all([work(), work()]);
});

async function send(sample, port, gateway) {
  const { kind, address, headers, body } = messageOf(sample);
  if (kind === "file") {
    const path = dropFile(gateway, `in/${sample.id}/${address}`, body);
    await until(`${sample.id} to be taken`, () => !existsSync(path));
  } else if (kind === "path") {
    const response = await fetch(`http://127.0.0.1:${port}${address}`, { method: "POST", headers, body });
    const text = await response.text();
    assert.equal(response.status, sample.refusal ? 400 : 200, `${sample.id}: ${text}`);
    if (sample.refusal) assert.match(text, refusalOf(sample));
  } else {
    const client = await mqtt.connectAsync(`mqtt://127.0.0.1:${port}`, { reconnectPeriod: 0 });
    for (const earlier of sample.before ?? [])
      await client.publishAsync(earlier.topic, messageOf(earlier).body, { qos: 1 });
    await gateway.drained(sample.id);
    const earlierEvents = archived(gateway, `out/${sample.id}`).length;
    await client.publishAsync(address, body, { qos: 1 });
    await client.endAsync();
    return earlierEvents;
  }
  return 0;
}

for (const kind of ["path", "topic", "file"]) {
  test(`a running source reads every case that has a ${kind}`, SLOW, async () => {
    const samples = cases.filter((sample) => kind in sample);
    const [config, files] = await configFor(samples);
    await using gateway = await TestGateway.start(config, files);
    const skipped = await Promise.all(samples.map((one) => send(one, config.sources[one.id].port, gateway)));
    const letters = await deadLetters(gateway);
    for (const [index, sample] of samples.entries()) {
      await gateway.drained(sample.id);
      const events = archived(gateway, `out/${sample.id}`).slice(skipped[index]);
      const reasons = letters.filter(({ source }) => source === sample.id).map(({ reason }) => reason);
      assert.equal(reasons.length, sample.refusal && kind !== "path" ? 1 : 0, sample.id);
      for (const reason of reasons) assert.match(reason, refusalOf(sample));
      // A spool stores the good lines around a bad one.
      if (sample.id === "refuse-ragged-row") assert.equal(events.length, 2);
      else assertEvents(events, { events: [], ...sample });
    }
  });
}

test("awkward names and values pass through a running gateway as data, and a bomb is refused", SLOW, async () => {
  const port = await freePort();
  const config = { sources: { web: { type: "http", port } }, sinks: { archive: archiveSink() } };
  await using gateway = await TestGateway.start(config);
  const post = (body) => fetch(`http://127.0.0.1:${port}/ingest/T/a`, { method: "POST", body });
  assert.equal((await post(Buffer.concat(Array(40).fill(gzipSync(Buffer.alloc(2 ** 20)))))).status, 413);

  const texts = ["__proto__", "a\0b", "\ud800", `x"'); DROP TABLE t;--`];
  const values = Object.fromEntries(texts.map((text) => [text, Object.fromEntries([[text, text]])]));
  assert.equal((await post(JSON.stringify(values))).status, 200);
  assert.deepEqual((await archivedAtLeast(gateway, 1)).map(valuesOf), [values]);
});
