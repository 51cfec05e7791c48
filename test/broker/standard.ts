// Runs a test for each version of MQTT whose numbered statements it cites.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { slow } from "../sources/harness.ts";
import { Peer, publish } from "../sources/peer.ts";
import { persistent, raw, startBroker } from "./rig.ts";

let shared: ReturnType<typeof startBroker> | undefined;
let tests = 0;

after(async () => await (await shared)?.[Symbol.asyncDispose]());

/** What a test works with. `id` is its own client id, and the first level of its own topics. */
async function toolsFor(version: number, id: string) {
  shared ??= startBroker({ websocket: true, receiveMaximum: 50 });
  const broker = await shared;
  const connect = (fields = {}) => broker.connect({ protocolVersion: version, ...fields });
  /** The length of an empty list of properties, where the version has one. */
  const none = version === 5 ? [0] : [];
  return {
    ...{ version, id, broker, connect, none },
    is5: version === 5,
    session: persistent(id, version),
    async subscriber(filter: string, qos = 2, fields = {}) {
      const peer = await connect(fields);
      await peer.subscribe(filter, qos);
      return peer;
    },
    /** Each is `[topic, payload, fields]`. Resolves once the broker has routed them all. */
    async send(...messages) {
      const peer = (await connect()).acknowledging();
      peer.send(...messages.map(([topic, body, fields], index) => publish(index + 1, topic, body, fields)));
      peer.send(publish(60_000, "$sync", ""));
      await peer.until("the last PUBACK", () => peer.ids("puback").includes(60_000));
      await peer.disconnect();
    },
    /** A CONNECT with these flags and this payload. */
    greeting: (flags: number, ...payload) => raw(0x10, "MQTT", version, flags, [0, 0], none, ...payload),
    /** As a first packet, these bytes get no session. Gives the CONNACK's code, if one came. */
    async refused(bytes: Buffer) {
      using peer = await Peer.dial(broker.port, version);
      peer.socket.write(bytes);
      await peer.closed();
      const code = peer.connack?.reasonCode ?? peer.connack?.returnCode;
      assert.ok(peer.packets.length <= 1 && code !== 0 && !peer.connack?.sessionPresent, bytes.toString("hex"));
      return code;
    },
    /** After the CONNACK, these bytes end the connection, and an MQTT 5 client is told one of these reasons. */
    async fatal(bytes: Buffer, reasons = [0x81, 0x82]) {
      using peer = await connect();
      peer.socket.write(Buffer.concat([bytes, raw(0xc0)]));
      await peer.closed();
      const answers = peer.packets
        .slice(1)
        .map(({ cmd, reasonCode }) => cmd === "disconnect" && reasons.includes(reasonCode));
      assert.deepEqual(answers, version === 5 ? [true] : [], bytes.toString("hex"));
    },
  };
}

/** The numbers are those of the OASIS standards for 3.1.1 and for 5.0, without their "MQTT-". */
export function must(numbers311: string, numbers5: string, name: string, body: (tools) => Promise<void>) {
  for (const [version, numbers] of [
    [4, numbers311],
    [5, numbers5],
  ] as const) {
    if (numbers === "") continue;
    const cited = numbers
      .split(" ")
      .map((number) => `[MQTT-${number}]`)
      .join("");
    const id = `t${++tests}`;
    test(`${version === 4 ? "3.1.1" : "5"}: ${name} ${cited}`, slow, async () => body(await toolsFor(version, id)));
  }
}

/** Two round trips, after which all that the broker had for this peer has come. */
export async function settled(peer: Peer) {
  await peer.ping();
  await peer.ping();
  return peer.all("publish");
}
