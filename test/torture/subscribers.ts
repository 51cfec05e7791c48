// The way out to devices: persistent subscribers that come and go, and commands for one of them.
import { connect, type Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { generate, parser } from "mqtt-packet";
import { until } from "../support/basics.ts";
import type { TestGateway } from "../support/gateway.ts";
import type { Sender } from "./senders.ts";

const COMMAND_TOPIC = "cmd/valve";
const COMMAND_PAUSE_MS = 40;
const SHORT_LIFE_MS = 300;
const [PRESENT_MS, ABSENT_MS] = [1500, 600];

export const COMMANDS = { allow: [COMMAND_TOPIC] };

export interface SubscriberFindings {
  received: number;
  lost: number;
  outOfOrder: number;
  /** At QoS 2. QoS 1 may repeat. */
  repeated: number;
  late: number;
}

export const wasServed = ({ received, ...flaws }: SubscriberFindings) =>
  received > 0 && Object.values(flaws).every((count) => count === 0);

class Subscriber {
  /** Each message's number, and when the connection that brought it was dialled. */
  readonly arrivals: { seq: number; dialledAtMs: number }[] = [];
  readonly numbers = new Set<number>();
  isSubscribed = false;
  staysPresent = false;
  private readonly unreleased = new Set<number>();
  private socket?: Socket;
  private isStopped = false;

  constructor(
    private readonly port: number,
    private readonly filter: string,
    readonly qos: 1 | 2,
    private readonly protocolVersion: 4 | 5,
  ) {
    void this.comeAndGo();
  }

  stop() {
    this.isStopped = true;
    this.socket?.destroy();
  }

  /** At QoS 1 a run of messages may come again on a new connection. */
  findings(owed: number[]): SubscriberFindings {
    const firsts = [...this.numbers];
    const outOfOrder = firsts.filter((seq, index) => seq < firsts[index - 1]).length;
    return {
      received: firsts.length,
      lost: owed.filter((seq) => !this.numbers.has(seq)).length,
      outOfOrder: outOfOrder + this.stepsBack(),
      repeated: this.qos === 2 ? this.arrivals.length - firsts.length : 0,
      late: 0,
    };
  }

  /** Within one connection the numbers only rise. */
  private stepsBack() {
    return this.arrivals.filter(({ seq, dialledAtMs }, index) => {
      const before = this.arrivals[index - 1];
      return before?.dialledAtMs === dialledAtMs && seq <= before.seq;
    }).length;
  }

  private async comeAndGo() {
    while (!this.isStopped) {
      const socket = this.dial();
      const leaving = setTimeout(() => this.staysPresent || socket.destroy(), PRESENT_MS);
      await new Promise((closed) => socket.once("close", closed));
      clearTimeout(leaving);
      await sleep(ABSENT_MS);
    }
  }

  private dial() {
    const { protocolVersion, filter, qos } = this;
    const dialledAtMs = performance.now();
    const socket = connect(this.port, "127.0.0.1").setNoDelay(true);
    const send = (packet) => socket.write(generate({ reasonCode: 0, ...packet }, { protocolVersion }));
    const reader = parser({ protocolVersion }).on("packet", ({ cmd, messageId, payload, qos: sentQos }) => {
      // Only once, so that a session that was lost shows as lost messages.
      if (cmd === "connack" && !this.isSubscribed)
        send({ cmd: "subscribe", messageId: 1, subscriptions: [{ topic: filter, qos }] });
      this.isSubscribed ||= cmd === "suback";
      if (cmd === "pubrel") {
        this.unreleased.delete(messageId);
        send({ cmd: "pubcomp", messageId });
      }
      if (cmd !== "publish") return;
      if (!this.unreleased.has(messageId) || sentQos === 1) {
        const { seq } = JSON.parse(payload);
        this.arrivals.push({ seq, dialledAtMs });
        this.numbers.add(seq);
      }
      if (sentQos === 2) this.unreleased.add(messageId);
      send({ cmd: sentQos === 2 ? "pubrec" : "puback", messageId });
    });
    socket.on("data", (bytes: Buffer) => reader.parse(bytes)).on("error", () => {});
    const properties = { sessionExpiryInterval: 86_400 };
    send({ cmd: "connect", protocolVersion, clientId: `reader of ${filter}`, clean: false, keepalive: 0, properties });
    this.socket = socket;
    return socket;
  }
}

/** Call it before the load starts, and use it with `using`. The subscribers read the senders `qos1-a` and `qos2-a`. */
export async function startSubscribers(gateway: TestGateway, port: number) {
  const readers = {
    "qos1-a": new Subscriber(port, "site/+/qos1-a", 1, 4),
    "qos2-a": new Subscriber(port, "site/+/qos2-a", 2, 5),
  };
  const valve = new Subscriber(port, COMMAND_TOPIC, 1, 5);
  const all = [...Object.values(readers), valve];
  await until("the subscriptions", () => all.every(({ isSubscribed }) => isSubscribed));
  const lasting: number[] = [];
  /** By a short-lived command's number, the time by which it has surely expired. */
  const expiredByMs = new Map<number, number>();
  let isSending = true;

  async function sendCommands() {
    for (let seq = 0; isSending; seq++) {
      const isShort = seq % 3 === 0;
      const body = JSON.stringify({
        topic: COMMAND_TOPIC,
        payload: { seq },
        expiresIn: isShort ? SHORT_LIFE_MS : "1d",
      });
      const reply = await gateway
        .admin("/v1/commands", { method: "POST", body, headers: { connection: "close" } })
        .then((response) => response.json())
        .catch(() => undefined);
      if (reply?.id && isShort) expiredByMs.set(seq, performance.now() + SHORT_LIFE_MS);
      else if (reply?.id) lasting.push(seq);
      await sleep(COMMAND_PAUSE_MS);
    }
  }
  const sending = sendCommands();

  return {
    /** Call it once the load has stopped. It waits for what is owed for as long as something still comes. */
    async audit(senders: Sender[]): Promise<Record<string, SubscriberFindings>> {
      isSending = false;
      await sending;
      for (const each of all) each.staysPresent = true;
      const isEmpty = async () => (await gateway.status()).sources.devices.broker.waiting === 0;
      await until("the subscribers to catch up", isEmpty, 120_000);
      const findings = {};
      for (const [id, reader] of Object.entries(readers)) {
        const { isAcknowledged } = senders.find((sender) => sender.id === id);
        findings[`QoS ${reader.qos} subscriber`] = reader.findings(
          [...isAcknowledged.keys()].filter((seq) => isAcknowledged[seq]),
        );
      }
      // Judged by the dialling, which is surely before the sending, so that a loaded machine can't make one look late.
      const late = valve.arrivals.filter(({ seq, dialledAtMs }) => dialledAtMs > expiredByMs.get(seq)).length;
      return { ...findings, commands: { ...valve.findings(lasting), late } };
    },
    [Symbol.dispose]() {
      isSending = false;
      for (const each of all) each.stop();
    },
  };
}
