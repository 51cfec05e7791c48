// The clients that people use, in each version of MQTT and over each transport that they have.
import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { connect } from "node:tls";
import mqtt from "mqtt";
import { createWebSocketStream, WebSocket } from "ws-portable";
import { slow } from "../sources/harness.ts";
import { makeCertificates, withoutOpenssl } from "../support/certificates.ts";
import { mosquittoPub, mosquittoSub, pahoEcho, withoutClients } from "../support/clients.ts";
import { startBroker } from "./rig.ts";

for (const isSecure of [false, true]) {
  const name = `mosquitto_pub and _sub, paho-mqtt and MQTT.js work ${isSecure ? "with" : "without"} TLS`;
  test(name, { ...slow, skip: withoutClients || withoutOpenssl }, async () => {
    using certificates = makeCertificates();
    await using it = await startBroker({ websocket: true, tls: isSecure ? certificates.server : undefined });
    const { port } = it;
    const ca = isSecure ? certificates.ca : undefined;
    for (const version of ["31", "311", "5"]) {
      const args = ["-V", version, "-t", `mosquitto/${version}`, "-q", "2", ...(ca ? ["--cafile", ca] : [])];
      assert.equal((await mosquittoPub(port, ...args, "-r", "-m", version)).code, 0);
      assert.deepEqual(await mosquittoSub(port, ...args, "-C", "1"), { code: 0, output: version });
    }
    for (const version of [4, 5]) {
      for (const transport of ["tcp", "websockets"]) {
        assert.equal(await pahoEcho({ port, ca, version, transport, topic: "paho", body: "hello" }), "2 hello");
        const secure = () => connect({ port, host: "127.0.0.1", ca: readFileSync(ca) });
        const options = { protocolVersion: version, reconnectPeriod: 0, ca: ca && readFileSync(ca) };
        // Bun's own WebSocket, which MQTT.js would use there, takes no authority.
        const webSocket = () =>
          createWebSocketStream(new WebSocket(`wss://127.0.0.1:${port}/`, "mqtt", { createConnection: secure }));
        const url = `${transport === "tcp" ? "mqtt" : "ws"}${ca ? "s" : ""}://127.0.0.1:${port}`;
        const client = url.startsWith("wss") ? new mqtt.MqttClient(webSocket, options) : mqtt.connect(url, options);
        await once(client, "connect");
        await client.subscribeAsync("js", { qos: 2 });
        const [[, payload]] = await Promise.all([once(client, "message"), client.publishAsync("js", url, { qos: 2 })]);
        assert.equal(String(payload), url);
        await client.endAsync(true);
      }
    }
  });
}
