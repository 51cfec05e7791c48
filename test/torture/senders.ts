// The load. Each sender numbers its readings, and notes which of them it saw acknowledged.
import { connect, type Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { generate, parser } from "mqtt-packet";

export const TABLES = ["kind0", "kind1", "kind2", "kind3"];

const IN_FLIGHT = 200;
const HTTP_BATCH = 20;
const TICK_MS = 10;
/** Enough to be stored in slices. */
export const LARGE_READINGS = 12_000;

export abstract class Sender {
  /** By a reading's number. */
  readonly isAcknowledged: boolean[] = [];
  acknowledged = 0;

  constructor(
    readonly id: string,
    protected readonly port: number,
  ) {}

  /** Sends up to `most` new readings. */
  abstract send(most: number): void;
  abstract stop(): void;

  protected nextReading() {
    const seq = this.isAcknowledged.push(false) - 1;
    return { seq, table: tableOf(seq) };
  }

  protected acknowledge(seq: number) {
    if (!this.isAcknowledged[seq]) this.acknowledged++;
    this.isAcknowledged[seq] = true;
  }
}

/** Runs of one table, so that a request or a commit holds some tables and not others. */
export function tableOf(seq: number) {
  return TABLES[Math.floor(seq / 7) % TABLES.length];
}

/**
 * At QoS 1 it abandons what was not acknowledged, so that any repeat in a store is the gateway's doing. At QoS 2 it
 * sends that again in a persistent session, where the protocol promises no repeat.
 */
class MqttSender extends Sender {
  private socket?: Socket;
  private isConnected = false;
  private packetId = 0;
  /** By packet id, the packet that awaits its answer. */
  private readonly inFlight = new Map<number, { seq: number; packet }>();

  constructor(
    id: string,
    port: number,
    private readonly qos: 1 | 2,
  ) {
    super(id, port);
  }

  send(most: number) {
    if (!this.socket) this.dial();
    const packets = [];
    while (this.isConnected && packets.length < most && this.inFlight.size < IN_FLIGHT) {
      const { seq, table } = this.nextReading();
      const messageId = (this.packetId++ % 65_535) + 1;
      const payload = JSON.stringify({ seq });
      packets.push({ cmd: "publish", topic: `site/${table}/${this.id}`, payload, qos: this.qos, messageId });
      this.inFlight.set(messageId, { seq, packet: packets.at(-1) });
    }
    this.write(packets);
  }

  stop() {
    this.socket?.destroy();
  }

  private write(packets) {
    if (packets.length > 0) this.socket.write(Buffer.concat(packets.map((packet) => generate(packet))));
  }

  private dial() {
    const answers = [];
    const reader = parser().on("packet", (packet) => answers.push(...this.answer(packet)));
    this.socket = connect(this.port, "127.0.0.1").setNoDelay(true);
    this.socket.on("data", (bytes: Buffer) => {
      reader.parse(bytes);
      this.write(answers.splice(0));
    });
    this.socket.on("error", () => {});
    this.socket.on("close", () => {
      this.socket = undefined;
      this.isConnected = false;
      if (this.qos === 1) this.inFlight.clear();
    });
    this.write([{ cmd: "connect", clientId: this.id, clean: this.qos === 1, keepalive: 0 }]);
  }

  private answer({ cmd, messageId }) {
    if (cmd === "connack") {
      this.isConnected = true;
      return [...this.inFlight.values()].map(({ packet }) => ({ ...packet, dup: packet.cmd === "publish" }));
    }
    if (cmd === "pingresp") return [];
    const waiting = this.inFlight.get(messageId);
    this.acknowledge(waiting.seq);
    if (cmd !== "pubrec") this.inFlight.delete(messageId);
    waiting.packet = { cmd: "pubrel", messageId };
    return cmd === "pubrec" ? [waiting.packet] : [];
  }
}

/** One request at a time, and none is sent again. */
export class HttpSender extends Sender {
  /** The numbers of each request's readings, of which a store must hold all or none. */
  readonly requests: { first: number; count: number }[] = [];
  private request?: AbortController;

  send(most: number) {
    if (!this.request && most > 0) void this.post(Math.min(most, HTTP_BATCH));
  }

  stop() {
    this.request?.abort();
  }

  async post(count: number) {
    this.requests.push({ first: this.isAcknowledged.length, count });
    this.request = new AbortController();
    const readings = Array.from({ length: count }, () => this.nextReading());
    const body = JSON.stringify(readings.map(({ seq, table }) => ({ id: this.id, type: table, seq })));
    // A client may repeat a request by itself when a reused connection breaks.
    const request = { method: "POST", body, headers: { connection: "close" }, signal: this.request.signal };
    const isAccepted = await fetch(`http://127.0.0.1:${this.port}/ingest`, request).then(
      (response) =>
        response.text().then(
          () => response.ok,
          () => response.ok,
        ),
      () => false,
    );
    if (isAccepted) for (const { seq } of readings) this.acknowledge(seq);
    else await sleep(50);
    this.request = undefined;
    return isAccepted;
  }
}

/** Use it with `using`, or call `stop`. */
export function startLoad(mqttPort: number, httpPort: number, readingsPerSecond: number) {
  const senders: Sender[] = [
    ...["a", "b", "c", "d"].map((name) => new MqttSender(`qos1-${name}`, mqttPort, 1)),
    ...["a", "b"].map((name) => new MqttSender(`qos2-${name}`, mqttPort, 2)),
    ...["a", "b"].map((name) => new HttpSender(`http-${name}`, httpPort)),
  ];
  let due = 0;
  const timer = setInterval(() => {
    due += (readingsPerSecond * TICK_MS) / 1000 / senders.length;
    for (const sender of senders) sender.send(Math.floor(due));
    due %= 1;
  }, TICK_MS);
  function stop() {
    clearInterval(timer);
    for (const sender of senders) sender.stop();
  }
  return { senders, stop, [Symbol.dispose]: stop };
}
