// An MQTT client that does only what a test tells it to, packet by packet.
import assert from "node:assert/strict";
import { once } from "node:events";
import { connect, type Socket } from "node:net";
import { generate, parser } from "mqtt-packet";

export class Peer {
  /** Every packet that came, in order. */
  readonly packets = [];
  isClosed = false;
  private readonly waiters = new Set<() => void>();

  constructor(
    readonly socket: Socket,
    readonly protocolVersion = 4,
  ) {
    const reader = parser({ protocolVersion }).on("packet", (packet) => this.packets.push(packet));
    socket.setNoDelay(true).on("error", () => {});
    socket.on("data", (bytes: Buffer) => reader.parse(bytes)).on("close", () => (this.isClosed = true));
    for (const event of ["data", "close"]) socket.on(event, () => [...this.waiters].map((check) => check()));
  }

  /** Looks again whenever something comes. */
  until(what: string, isDone: () => unknown) {
    return new Promise<void>((resolve, reject) => {
      const timer = setTimeout(() => reject(new Error(`gave up waiting for ${what}`)), 30_000);
      const check = () => {
        if (!isDone()) return;
        clearTimeout(timer);
        this.waiters.delete(check);
        resolve();
      };
      this.waiters.add(check);
      check();
    });
  }

  static async dial(port: number, protocolVersion = 4) {
    const socket = connect(port, "127.0.0.1");
    await once(socket, "connect");
    return new Peer(socket, protocolVersion);
  }

  /** Returns with the CONNACK, whatever it says. */
  static async connect(port: number, fields = {}) {
    const packet = connectPacket(fields);
    const peer = await Peer.dial(port, packet.protocolVersion);
    peer.send(packet);
    await peer.got("connack");
    return peer;
  }

  get connack() {
    return this.packets[0];
  }

  /** All in one write. */
  send(...packets) {
    const { protocolVersion } = this;
    this.socket.write(Buffer.concat(packets.map((packet) => generate(packet, { protocolVersion }))));
  }

  all(cmd: string) {
    return this.packets.filter((packet) => packet.cmd === cmd);
  }

  ids(cmd: string) {
    return this.all(cmd).map(({ messageId }) => messageId);
  }

  /** Waits until that many of a kind have come in all, and gives them. */
  async got(cmd: string, count = 1) {
    await this.until(`${count} ${cmd}`, () => this.all(cmd).length >= count || this.isClosed);
    assert.ok(this.all(cmd).length >= count, `closed after ${this.all(cmd).length} of ${count} ${cmd}`);
    return this.all(cmd);
  }

  /** Publishes at QoS 1, and waits for the acknowledgement. */
  async publish(topic: string, body, fields = {}) {
    const count = this.all("puback").length + 1;
    this.send(publish(count, topic, body, fields));
    await this.got("puback", count);
  }

  async subscribe(topic: string, qos = 1, options = {}, properties = undefined) {
    const count = this.all("suback").length + 1;
    this.send({ cmd: "subscribe", messageId: count, subscriptions: [{ topic, qos, ...options }], properties });
    return (await this.got("suback", count)).at(-1).granted[0];
  }

  /** Once the answer is here, so is all that the other side had sent before. */
  async ping() {
    const count = this.all("pingresp").length + 1;
    this.send({ cmd: "pingreq" });
    await this.got("pingresp", count);
  }

  /** From now on it answers each message as its QoS demands. */
  acknowledging() {
    let seen = 0;
    const answer = () => {
      for (const { cmd, qos, messageId } of this.packets.slice(seen)) {
        const reply =
          cmd === "publish" ? [undefined, "puback", "pubrec"][qos] : { pubrel: "pubcomp", pubrec: "pubrel" }[cmd];
        if (reply) this.send({ cmd: reply, messageId, reasonCode: 0 });
      }
      seen = this.packets.length;
    };
    this.waiters.add(answer);
    answer();
    return this;
  }

  /** The payloads that have come, as text. */
  texts() {
    return this.all("publish").map(({ payload }) => payload.toString());
  }

  closed() {
    return this.until("the connection to close", () => this.isClosed);
  }

  async disconnect() {
    this.send({ cmd: "disconnect", reasonCode: 0 });
    await this.closed();
  }

  [Symbol.dispose]() {
    this.socket.destroy();
  }
}

export function connectPacket(fields = {}) {
  const clientId = `peer-${Math.random().toString(36).slice(2)}`;
  return { cmd: "connect", protocolId: "MQTT", protocolVersion: 4, clientId, clean: true, keepalive: 0, ...fields };
}

/** At QoS 1 unless `fields` says otherwise. An object goes as JSON. */
export function publish(messageId: number, topic: string, body, fields = {}) {
  const payload = typeof body === "string" || Buffer.isBuffer(body) ? body : JSON.stringify(body);
  return { cmd: "publish", messageId, topic, payload, qos: 1, ...fields };
}

/** 1, 2, … count. */
export function upTo(count: number) {
  return Array.from({ length: count }, (_, index) => index + 1);
}
