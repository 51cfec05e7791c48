// Inputs in the layouts of real loggers and devices that were once misread, through a running gateway.
// Their values are made up, and the expected results are model-labelled.
import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { isDeepStrictEqual } from "node:util";
import mqtt from "mqtt";
import { freePort, until } from "../support/basics.ts";
import { runCygnet, TestGateway } from "../support/gateway.ts";
import { archived, archivedAtLeast, archiveSink, deadLetters, dropFile, jsonLines, SLOW } from "./live.ts";
import { valuesOf } from "./support.ts";

const pathOf = (name) => fileURLToPath(new URL(`fixtures/faults/${name}`, import.meta.url));
const fixture = (name) => readFileSync(pathOf(name));
const timeOf = ({ time, receivedAt }) => (time === receivedAt ? "arrival" : time);
const may = (clock) => `2026-05-14T${clock}:00.000Z`;

/** The file, the input's options, and then the refusal or each event's time and values. */
const FILES = [
  [
    "time-column-unrecognised.csv",
    {},
    [may("08:00"), { "Level [m]": 1.25, "Battery [V]": 3.61 }],
    [may("08:05"), { "Level [m]": 1.27, "Battery [V]": 3.6 }],
  ],
  ["date-and-unreadable-clock.csv", { dateOrder: "mdy" }, /odp.*"timeFormat"/],
  ["fields-time-not-found.csv", { fields: { time: "Measured at" } }, /"Measured at".*no such column/],
  ["stacked-header.csv", {}, [may("10:00"), { kWh: 812.25, kW: 1.9 }], [may("10:05"), { kWh: 812.41, kW: 1.95 }]],
  ["two-digit-year-first.csv", {}, /"dateOrder" to "ymd"/],
  [
    "two-digit-year-first.csv",
    { dateOrder: "ymd" },
    ["2026-05-08T21:45:00.000Z", { Temp: 11.5 }],
    ["2026-05-08T22:00:00.000Z", { Temp: 11.4 }],
    ["2026-05-08T22:15:00.000Z", { Temp: 11.3 }],
  ],
  ["offset-in-header-with-space.csv", {}, [may("05:00"), { "Temp, (*C)": 19.5 }]],
  ["preamble-taken-as-table.txt", {}, [may("08:00"), { "Pegel [m]": 0.412 }], [may("08:02"), { "Pegel [m]": 0.415 }]],
  [
    "number-left-as-text.csv",
    {},
    ["2026-01-14T06:00:00.000Z", { temp: -3.5, volts: null }],
    ["2026-01-14T07:00:00.000Z", { temp: 1.5, volts: 230 }],
  ],
  [
    "short-rows.txt",
    {},
    [may("08:00"), { Fridge: 1, "Celsius(C)": 4.5, "Serial Number": "000000555" }],
    [may("08:05"), { Fridge: 2, "Celsius(C)": 4 }],
    [may("08:10"), { Fridge: 3, "Celsius(C)": 4.5 }],
  ],
  ["two-spaces-before-pm.csv", {}, [may("19:00"), { Temp: 55.5 }]],
  ["report-preamble.csv", {}, /line 8: another table.*"headerLine"/],
  [
    "report-preamble.csv",
    { headerLine: 8 },
    [may("08:00"), { Seconds: 0, "Temp (C)": 9.5 }],
    [may("08:01"), { Seconds: 60, "Temp (C)": 9.6 }],
  ],
  [
    "space-aligned-columns.txt",
    { delimiter: "spaces", dateOrder: "dmy" },
    [may("08:00"), { Temp: 12.5, Speed: 3 }],
    [may("08:10"), { Temp: 12.7, Speed: 4.5 }],
  ],
  ["xlsx.xlsx", {}, [may("08:00"), { temp: 11.5 }]],
];

test("a running spool reads each file rightly, or keeps all of it and says why", SLOW, async () => {
  const inputs = FILES.map(([, options], index) => ({ match: `f${index}.*`, entityId: `f${index}`, ...options }));
  const sources = { files: { type: "spool", path: "in", minAge: 0, inputs } };
  await using gateway = await TestGateway.start({ sources, sinks: { archive: archiveSink() } });
  const paths = FILES.map(([name], index) => dropFile(gateway, `in/f${index}.${name}`, fixture(name)));
  await until("the files to be taken", () => !paths.some(existsSync), 120_000);
  const [events, letters] = [await archivedAtLeast(gateway, 1), await deadLetters(gateway)];
  for (const [index, [name, , ...wanted]] of FILES.entries()) {
    const stored = events.filter(({ entityId }) => entityId === `f${index}`).map((one) => [timeOf(one), valuesOf(one)]);
    assert.deepEqual(stored, wanted[0] instanceof RegExp ? [] : wanted, name);
    const reason = `${gateway.folder.path}/in/failed/f${index}.${name}.reason.txt`;
    if (wanted[0] instanceof RegExp) assert.match(readFileSync(reason, "utf8"), wanted[0]);
  }
  assert.equal(letters.length, FILES.filter(([, , wanted]) => wanted instanceof RegExp).length);
});

test(
  "running sources read each message rightly, and status counts those that took the time of arrival",
  SLOW,
  async () => {
    const samples = jsonLines(String(fixture("messages.jsonl")));
    const config = { sources: {}, sinks: {}, rules: "rules.json" };
    const [rules, ports] = [[], new Set()];
    while (ports.size < samples.length) ports.add(await freePort());
    for (const [index, { path, config: own }] of samples.entries()) {
      const source = `s${index}`;
      config.sources[source] = { type: path ? "http" : "mqtt-listener", port: [...ports][index], inputs: own.inputs };
      config.sinks[source] = archiveSink(`out/${source}`);
      rules.push({ when: { source }, to: [source], ...own.rules?.[0] });
    }
    await using gateway = await TestGateway.start(config, { "rules.json": JSON.stringify({ rules }) });
    for (const [index, { kind, path, topic, payload, payloadBase64, expected }] of samples.entries()) {
      const [source, port] = [`s${index}`, [...ports][index]];
      const body = payloadBase64 ? Buffer.from(payloadBase64, "base64") : payload;
      const outcome = {};
      if (path) outcome.status = (await fetch(`http://127.0.0.1:${port}${path}`, { method: "POST", body })).status;
      else {
        const client = await mqtt.connectAsync(`mqtt://127.0.0.1:${port}`, { reconnectPeriod: 0 });
        await client.publishAsync(topic, body, { qos: 1 });
        await client.endAsync();
      }
      await gateway.drained(source);
      outcome.events = archived(gateway, `out/${source}`).map((one) => ({
        entityId: one.entityId,
        time: timeOf(one),
        attrs: valuesOf(one),
      }));
      const { refused, timedByArrival } = (await gateway.status()).sources[source];
      if (refused > 0) outcome.refused = true;
      const isRight = (expected.anyOf ?? [expected]).some((one) => isDeepStrictEqual(one, outcome));
      assert.ok(isRight, `${kind}: ${JSON.stringify(outcome)}`);
      assert.equal(timedByArrival, outcome.events.filter(({ time }) => time === "arrival").length, kind);
    }
  },
);

test("SenML, line protocol and Sparkplug keep their entities and times on the default inputs", SLOW, async () => {
  const [web, bus] = [await freePort(), await freePort()];
  const inputs = [{ match: "/pack" }, { match: "/points", entityId: "tank" }];
  const sources = { web: { type: "http", port: web, inputs }, bus: { type: "mqtt-listener", port: bus } };
  await using gateway = await TestGateway.start({ sources, sinks: { archive: archiveSink() } });
  const post = (path, name, headers?) =>
    fetch(`http://127.0.0.1:${web}${path}`, { method: "POST", body: fixture(name), headers });
  await post("/pack", "senml-ipv6-name.json");
  await post("/points?precision=h", "line-protocol-precision.lp");
  await post("/points", "line-protocol-newline-in-string.lp");
  const xml = await post("/pack", "senml-xml-message.xml", { "content-type": "application/senml+xml" });
  assert.deepEqual([xml.status, /this is XML/.test(await xml.text())], [400, true]);
  const client = await mqtt.connectAsync(`mqtt://127.0.0.1:${bus}`, { reconnectPeriod: 0 });
  await client.publishAsync("spBv1.0/Mill/DDATA/Edge1/Pump2", fixture("sparkplug-default-entity.bin"), { qos: 1 });
  await client.endAsync();
  const ten = "2026-06-10T10:00:00.000Z";
  assert.deepEqual(
    (await archivedAtLeast(gateway, 5)).map((event) => [event.entityId, event.time, valuesOf(event)]),
    [
      ["2001:db8::a1", ten, { value: 0.25 }],
      ["2001:db8::a2", ten, { value: 0.75 }],
      ["tank", ten, { level: 1.5 }],
      ["tank", ten, { note: "left\nopen" }],
      ["Mill:Edge1:Pump2", ten, { flow: 4.5 }],
    ],
  );
});

test("an imported agent names the collection of an entity with an empty type as Cygnus did", SLOW, async () => {
  await using gateway = await TestGateway.prepare(
    {},
    {
      "imported.json": (await runCygnet(["import-cygnus", pathOf("ngsi-empty-type/agent.conf")])).stdout,
    },
  );
  const headers = ["--header", "Fiware-Service: town", "--header", "Fiware-ServicePath: /north"];
  const config = `${gateway.folder.path}/imported.json`;
  const { stdout, stderr } = await runCygnet([
    "explain",
    "--config",
    config,
    "--path",
    "/notify",
    ...headers,
    pathOf("ngsi-empty-type/notification.json"),
  ]);
  assert.match(stdout, /collection "sth_\/north_valve3"/, stderr);
  assert.match(stdout, /time: .* from the arrival, since the message has no time/);
});

test("a source's unlisted channel is imported with a note, as Flume ignores it", SLOW, async () => {
  const { code, stdout, stderr } = await runCygnet(["import-cygnus", pathOf("cygnus-unlisted-channel/agent.conf")]);
  assert.equal(code, 0, stderr);
  assert.match(stdout, /"type": "mysql"/);
  assert.match(stderr, /the channel "spare" is not listed, so Cygnus ignored it too/);
});

test(
  "an option with no effect on its format is a warning if it was always accepted, and otherwise an error",
  SLOW,
  async () => {
    async function check(input) {
      const sources = { web: { type: "http", inputs: [{ match: "/{entityId}", ...input }] } };
      await using gateway = await TestGateway.prepare({ sources, sinks: { archive: archiveSink() } });
      return await runCygnet(["check", "--config", gateway.configPath]);
    }
    const [old, recent] = [
      await check({ format: "json", delimiter: ";" }),
      await check({ format: "json", headerLine: 2 }),
    ];
    assert.deepEqual([old.code, recent.code], [0, 2]);
    assert.match(old.stderr, /warning: .*inputs\[0\].delimiter": .*no effect on the format "json"/);
    assert.match(recent.stderr, /inputs\[0\].headerLine": .*no effect on the format "json"/);
  },
);
