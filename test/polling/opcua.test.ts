import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { timeOf } from "../../src/sources/opcua/values.ts";
import { until } from "../support/basics.ts";
import { TestGateway } from "../support/gateway.ts";
import { TestOpcua, withoutPlc } from "../support/plc.ts";
import { deviceWhen, jsonLines, stored, toFiles, valuesOf } from "./support.ts";

const START = {
  level: 1.5,
  temperature: 21.3,
  total: -(2n ** 62n) - 1n,
  running: true,
  label: "north",
  currents: [1, 2, 3],
};
const points = {
  ...Object.fromEntries(
    Object.keys(START).map((name) => [name, `ns=2;s=Tank.${name[0].toUpperCase()}${name.slice(1)}`]),
  ),
  level: "nsu=urn:plant;s=Tank.Level",
};
const site = (url: string, more = {}) => ({
  sources: {
    plc: { type: "opcua", url, every: "100ms", maxBackoff: "300ms", devices: [{ entityId: "t1", points }], ...more },
  },
  sinks: toFiles,
});
const at = (minute: number) => `2026-03-14T09:0${minute}:00.000Z`;

test("changes are stored once, with the server's time and quality, across restarts of either side", {
  skip: withoutPlc,
}, async () => {
  await using plc = await TestOpcua.start();
  const devices = [
    { entityId: "t1", points: { ...points, gone: "ns=2;s=Nothing" } },
    { entityId: "t2", points: { gone: "ns=2;s=Nothing" } },
  ];
  await using gateway = await TestGateway.start(site(plc.url, { devices, timeout: "2s" }));
  const arrives = (minute: number) =>
    until(`the value of ${at(minute)}`, () => stored(gateway).some(({ time }) => time === at(minute)));
  await arrives(0);
  await deviceWhen(
    gateway,
    "t1",
    ({ state, problem }) => state === "partial" && /"gone" .*BadNodeIdUnknown/.test(problem),
  );

  plc.write("Level", 0, at(1), "BadSensorFailure");
  await deviceWhen(gateway, "t1", ({ problem }) => /"level" .*BadSensorFailure/.test(problem));
  plc.write("Level", 2, at(2), "UncertainSensorNotAccurate");
  await arrives(2);

  await plc.kill();
  await deviceWhen(gateway, "t1", ({ state }) => state === "failing");
  plc.write("Level", 3, at(3));
  await plc.start();
  await arrives(3);

  await gateway.drained("out");
  await gateway.stop("SIGKILL");
  plc.write("Level", 4, at(4));
  await gateway.start();
  await arrives(4);

  // As when it loses power: the connection stays open, and nothing comes.
  process.kill(plc.server.pid, "SIGSTOP");
  await deviceWhen(gateway, "t1", ({ state, problem }) => state === "failing" && /timed out/.test(problem));
  plc.write("Level", 5, at(5));
  process.kill(plc.server.pid, "SIGCONT");
  await arrives(5);

  const events = [...new Map(stored(gateway).map((event) => [event.eventId, event])).values()];
  const [first, later] = [events.filter(({ time }) => time === at(0)), events.filter(({ time }) => time !== at(0))];
  assert.deepEqual(first.flatMap((event) => Object.entries(valuesOf(event))).sort(), Object.entries(START).sort());
  assert.deepEqual(
    later.map((event) => [event.time, valuesOf(event)]),
    [2, 3, 4, 5].map((level) => [at(level), { level }]),
  );
  assert.deepEqual(later[0].attrs.level.metadata, { quality: { value: "UncertainSensorNotAccurate" } });

  const { stdout } = await gateway.command("poll", "plc", "--browse");
  assert.match(stdout, /^\/Tank\/Temperature +ns=2;s=Tank\.Temperature +Float +21\.3$/m);
  assert.equal((await gateway.stop()).code, 0);
});

test("SignAndEncrypt needs the pinned certificate and the right password", { skip: withoutPlc }, async () => {
  await using plc = await TestOpcua.start({ isSecure: true });
  const login = { serverCertificate: plc.file("server.der"), user: "operator", password: "open-sesame" };
  await using gateway = await TestGateway.start(site(plc.url, { ...login, subscribe: false }));
  await until("two whole readings", () => stored(gateway).length >= 2);
  assert.deepEqual(valuesOf(stored(gateway)[1]), START);
  await gateway.stop();

  const own = join(gateway.folder.path, "data/opcua/cygnet.pem");
  const made = readFileSync(own, "utf8");
  const poll = (more: object) => {
    gateway.configure(site(plc.url, { ...login, ...more }));
    return gateway.command("poll", "plc", "--json");
  };
  assert.deepEqual(jsonLines((await poll({})).stdout).map(valuesOf), [START]);
  assert.equal(readFileSync(own, "utf8"), made);
  for (const [mistake, cause] of [
    [{ password: "another" }, /check "user" and "password"/],
    [{ serverCertificate: own, timeout: "2s" }, /check "serverCertificate"/],
    [{ serverCertificate: undefined }, /"security"/],
  ]) {
    const { code, stdout, stderr } = await poll(mistake);
    assert.deepEqual([code, stdout], [1, ""]);
    assert.match(stderr, cause);
  }
});

test("a server's clock that counts up from 1970 gives no time", () => {
  const [unset, set] = [new Date("1970-01-03T04:00:00Z"), new Date("2026-05-11T10:00:00Z")];
  assert.equal(timeOf({ sourceTimestamp: unset, serverTimestamp: unset }), undefined);
  assert.equal(timeOf({ sourceTimestamp: unset, serverTimestamp: set }), set.toISOString());
});
