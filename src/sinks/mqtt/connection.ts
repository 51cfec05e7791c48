// One connection to the broker. It never reconnects or resends: once it breaks, the sink makes another.

import type { Duplex } from "node:stream";
import type { MqttClient } from "mqtt";
import { errorText } from "../../base/errors.ts";
import { currentMeter } from "../../base/meter.ts";
import { type Verdict, WRITTEN } from "../../contracts/sink.ts";
import { createClient, dial, disconnectionText, loginOf } from "../../protocols/mqtt/dial.ts";
import type { MqttSinkOptions } from "./options.ts";

const KEEPALIVE_SECONDS = 30;
/** The reason codes of MQTT 5 that do not call for the whole sink to wait. */
const REFUSALS = new Map<unknown, "failed" | "rejected">([
  [0x87, "failed"], // not authorized
  [0x90, "failed"], // topic name invalid
  [0x95, "rejected"], // packet too large
  [0x99, "rejected"], // payload format invalid
]);

export class Connection {
  /** Rejects with the cause if the broker does not take us. */
  readonly opened: Promise<void>;
  maxPacketBytes: number;
  /** Set once it is of no more use. */
  problem: string | undefined;
  private readonly socket: Duplex;
  private readonly client: MqttClient;
  private readonly opening = Promise.withResolvers<void>();
  private readonly unanswered = new Set<(verdict: Verdict) => void>();
  private readonly waiting: (() => void)[] = [];
  private room: number;

  constructor(
    private readonly options: MqttSinkOptions & { clientId: string },
    baseFolder: string,
  ) {
    this.opened = this.opening.promise;
    this.room = options.maxInFlight;
    this.maxPacketBytes = options.maxPacketBytes;
    this.socket = dial(options, baseFolder).on("error", (error) => this.end(errorText(error)));
    currentMeter()?.watch(this.socket);
    this.client = createClient(() => this.socket, {
      ...loginOf(options),
      clientId: options.clientId,
      clean: true,
      keepalive: KEEPALIVE_SECONDS,
      connectTimeout: options.timeout,
    });
    this.client.on("error", (error) => this.end(errorText(error)));
    this.client.on("close", () => this.end("the broker closed the connection"));
    this.client.on("disconnect", (packet) => this.end(disconnectionText(packet)));
    this.client.on("connect", ({ properties: limits }) => {
      if (limits?.maximumQoS === 0) return this.end("the broker takes no QoS 1, so it would confirm nothing");
      this.room = Math.min(this.room, limits?.receiveMaximum ?? this.room);
      this.maxPacketBytes = Math.min(this.maxPacketBytes, limits?.maximumPacketSize ?? this.maxPacketBytes);
      this.opening.resolve();
    });
  }

  /** Resolves on the PUBACK. Messages leave in the order of the calls. */
  publish(topic: string, payload: string): Promise<Verdict> {
    if (this.problem) return Promise.resolve({ kind: "unavailable", reason: this.problem });
    const { promise, resolve } = Promise.withResolvers<Verdict>();
    this.unanswered.add(resolve);
    const send = () =>
      this.client.publish(topic, payload, { qos: 1, retain: this.options.retain }, (error) => {
        this.unanswered.delete(resolve);
        const kind = REFUSALS.get(error && "code" in error ? error.code : undefined) ?? "unavailable";
        resolve(error ? { kind, reason: `the broker did not take the message: ${errorText(error)}` } : WRITTEN);
        const next = this.waiting.shift();
        if (next) next();
        else this.room++;
      });
    if (this.room === 0) this.waiting.push(send);
    else {
      this.room--;
      send();
    }
    return promise;
  }

  end(problem: string): void {
    if (this.problem) return;
    this.problem = `cannot publish to ${new URL(this.options.url).host}: ${problem}`;
    this.opening.reject(new Error(this.problem));
    this.waiting.length = 0;
    for (const resolve of this.unanswered) resolve({ kind: "unavailable", reason: this.problem });
    this.unanswered.clear();
    this.client.end(true);
    this.socket.destroy();
  }
}
