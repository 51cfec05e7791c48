import assert from "node:assert/strict";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { test } from "node:test";
import { freePort, until } from "../support/basics.ts";
import { TestGateway } from "../support/gateway.ts";
import { TestModbus, withoutPlc } from "../support/plc.ts";
import { deviceWhen, jsonLines, stored, storesMore, toFiles, valuesOf } from "./support.ts";

const site = (url: string, devices: object[], more = {}) => ({
  sources: { plc: { type: "modbus", url, every: "100ms", timeout: "5s", maxBackoff: "500ms", devices, ...more } },
  sinks: toFiles,
});

/** Requests of the same length, so that on RTU their replies look alike. */
const twins = { a: { holding: 200 }, b: { holding: 205 } };

test("every type is read in every byte order, neighbours together and within the limit", {
  skip: withoutPlc,
}, async () => {
  await using plc = await TestModbus.start("tcp");
  const numbers = {
    f32: 21.3,
    i32: -123456789,
    u32: 4000000001,
    f64: 1e-3 / 3,
    i64: -(2n ** 62n) - 1n,
    u64: 2n ** 64n - 2n,
  };
  const cases = [
    ["level", { input: 4, as: "i16", scale: 0.1 }, 3.3],
    ["cold", { holding: 100, as: "i16", scale: 0.1, offset: 21.4 }, -0.1],
    ["unsigned", { holding: 100 }, 65321],
    ["swapped", { holding: 101, byteOrder: "BADC" }, 0x0580],
    ["bit1", { holding: 101, bit: 1 }, false],
    ["bit15", { holding: 101, bit: 15 }, true],
    ["label", { holding: 102, as: "text", registers: 4 }, "PUMP-7"],
    ["notANumber", { holding: 106, as: "f32" }, null],
    ["off", { coil: 2 }, false],
    ["running", { coil: 3 }, true],
    ["door", { discrete: 0 }, true],
    ...Array.from({ length: 300 }, (_, index) => [`r${index}`, { holding: 1000 + index }, index]),
  ];
  let holding = 0;
  for (const [as, value] of Object.entries(numbers)) {
    for (const byteOrder of ["ABCD", "CDAB", "BADC", "DCBA"]) {
      cases.push([`${as}${byteOrder}`, { holding, as, byteOrder }, value]);
      holding += Number(as.slice(1)) / 16;
    }
  }
  await using gateway = await TestGateway.prepare(
    site(plc.url, [{ entityId: "p1", points: Object.fromEntries(cases) }]),
  );
  const { code, stdout, stderr } = await gateway.command("poll", "plc", "--json");
  assert.equal(code, 0, stderr);
  assert.deepEqual(jsonLines(stdout).map(valuesOf), [
    Object.fromEntries(cases.map(([name, , value]) => [name, value])),
  ]);
  const registerReads = plc.requests().filter((request) => request.startsWith("3 "));
  assert.deepEqual(registerReads, ["3 0 72", "3 100 8", "3 1000 125", "3 1125 125", "3 1250 50"]);

  const shown = await gateway.command("poll", "plc", "--register", "holding:2");
  assert.match(shown.stdout, /^AS +ABCD +CDAB +BADC +DCBA$/m);
  assert.match(shown.stdout, /^f32 +\S+ +21\.3 /m);
  const lone = await gateway.command("poll", "plc", "--register", "holding:205", "--unit", "2", "--json");
  assert.deepEqual(jsonLines(lone.stdout)[0], { as: "u16", ABCD: 444, CDAB: 444, BADC: 0xbc01, DCBA: 0xbc01 });
});

test("a refused gap is read apart, a refused point is named, and a reload takes up an edited list", {
  skip: withoutPlc,
}, async () => {
  await using plc = await TestModbus.start("tcp");
  const list = "name,table,address\na,holding,200\nb,holding,205\n";
  await using gateway = await TestGateway.start(site(plc.url, [{ entityId: "p1", pointsFile: "pump.csv" }]), {
    "pump.csv": `${list}gone,holding,206\n`,
  });
  await storesMore(gateway, "p1", 2);
  for (const event of stored(gateway)) assert.deepEqual(valuesOf(event), { a: 111, b: 222 });
  const { problem } = await deviceWhen(gateway, "p1", ({ state }) => state === "partial");
  assert.match(problem, /^"gone" \(holding 206\): exception 2, illegal data address/);
  assert.match((await gateway.command("status")).stdout, /plc\/p1 +partial/);
  assert.match(await (await gateway.admin("/metrics")).text(), /^cygnet_device_up\{source="plc",device="p1"\} 0$/m);
  assert.equal((await gateway.command("check", "--connect")).code, 1);

  writeFileSync(join(gateway.folder.path, "pump.csv"), `${list}c,holding,many\n`);
  assert.match((await gateway.command("reload")).stderr, /pump\.csv:4: "c": expected an address/);
  writeFileSync(join(gateway.folder.path, "pump.csv"), `${list}c,holding,1007\n`);
  assert.equal((await gateway.command("reload")).code, 0);
  await until("the new point", () => stored(gateway).at(-1).attrs.c?.value === 7);
});

for (const kind of ["tcp", "rtu+tcp", "rtu"] as const) {
  test(`over ${kind}, a dead unit, late replies and a restart store nothing wrong`, { skip: withoutPlc }, async () => {
    await using plc = await TestModbus.start(kind);
    const devices = [9, 1, 2].map((unit) => ({ unit, entityId: `u${unit}`, points: twins, maxGap: 0 }));
    await using gateway = await TestGateway.start(site(plc.url, devices, { timeout: "200ms" }));
    await storesMore(gateway, "u2", 2);
    assert.match((await deviceWhen(gateway, "u9", ({ failed }) => failed > 0)).problem, /unit 9 gave no answer/);

    const failures = async () => {
      const { u1, u2 } = (await gateway.status()).sources.plc.devices;
      return u1.failed + u2.failed;
    };
    for (const seconds of [0.25, 0.45, 0.9]) {
      const before = await failures();
      plc.delayNextReply(seconds);
      await until("a time-out", async () => (await failures()) > before);
      await Promise.all([storesMore(gateway, "u1", 2), storesMore(gateway, "u2", 2)]);
    }

    await plc.kill();
    await deviceWhen(gateway, "u1", ({ problem }) => /cannot (connect|open)/.test(problem));
    await plc.start();
    await Promise.all([storesMore(gateway, "u1"), storesMore(gateway, "u2")]);
    if (kind === "rtu") assert.match((await gateway.command("poll", "plc")).stderr, /another cygnet/);

    for (const event of stored(gateway)) {
      const unit = Number(event.entityId[1]);
      assert.deepEqual(valuesOf(event), { a: 111 * unit, b: 222 * unit });
    }
    assert.equal((await gateway.stop()).code, 0);
  });
}

test("a device that drops its connection at every second request costs no poll", async () => {
  const server = createServer((socket) => {
    socket.on("error", () => {});
    socket.once("data", (request) => {
      socket.write(Buffer.from([request[0], request[1], 0, 0, 0, 5, 1, 3, 2, 0, 7]));
      socket.once("data", () => socket.destroy());
    });
  }).unref();
  const port = await freePort();
  await once(server.listen(port, "127.0.0.1"), "listening");
  const devices = [{ entityId: "p1", points: twins, maxGap: 0 }];
  await using gateway = await TestGateway.start(site(`tcp://127.0.0.1:${port}`, devices));
  assert.equal((await deviceWhen(gateway, "p1", ({ polls }) => polls >= 3)).failed, 0);
  server.close();
});

test("the systemd unit lets a serial port through", async () => {
  await using gateway = await TestGateway.prepare(site("rtu:///dev/ttyUSB0", [{ entityId: "p1", points: twins }]));
  const { stdout } = await gateway.command("service");
  assert.match(stdout, /^DeviceAllow="\/dev\/ttyUSB0" rw$/m);
  assert.doesNotMatch(stdout, /PrivateDevices/);
});
