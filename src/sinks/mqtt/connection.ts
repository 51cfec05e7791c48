// One connection to the broker. It never reconnects or resends: once it breaks, the sink makes another.

import type { Duplex } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import type { IClientOptions, MqttClient } from "mqtt";
import { errorText } from "../../base/errors.ts";
import type { Log } from "../../base/log.ts";
import { type Verdict, WRITTEN } from "../../contracts/sink.ts";
import { createClient, disconnectionText } from "../../protocols/mqtt/dial.ts";
import { OUT_OF_TIME } from "../chunks.ts";
import type { MqttSinkOptions } from "./options.ts";
import type { Pace } from "./pace.ts";

const PACKET_TOO_LARGE = 0x95;
/** The reason codes of MQTT 5 that do not call for the whole sink to wait. */
const REFUSALS = new Map<unknown, "failed" | "rejected">([
  [0x87, "failed"], // not authorized
  [0x90, "failed"], // topic name invalid
  [PACKET_TOO_LARGE, "rejected"],
  [0x99, "rejected"], // payload format invalid
]);

/** AWS IoT Core states a limit on packets that has room for headers, and hangs up on a larger payload than this. */
const AWS = { payloadBytes: 131_072, mostStatedBytes: 163_840, host: /\.iot\.[\w-]+\.amazonaws\.com/ };
const WATCH_INTERVAL_MS = 500;
/** A message that the broker has read, and has not answered for this long, counts as discarded. */
const PATIENCE_MS = 2000;
const FAREWELL_MS = 1000;

export interface Message {
  readonly topic: string;
  readonly payload: string | Buffer;
  readonly retain: boolean;
  /** Asked just before it leaves. */
  isLate(): boolean;
}

interface Pending extends Message {
  answer(verdict: Verdict): void;
  /** Since when the broker is known to have read it. */
  readAtMs?: number;
}

/** What a sink has learnt of its broker, which outlives a connection. */
export interface Learnt {
  readonly pace: Pace;
  maxPayloadBytes: number;
}

export class Connection {
  /** Rejects with the cause if the broker does not take us. */
  readonly opened: Promise<void>;
  maxPacketBytes: number;
  /** Set once it is of no more use. */
  problem: string | undefined;
  private readonly client: MqttClient;
  private readonly opening = Promise.withResolvers<void>();
  /** In the order in which they left. */
  private readonly inFlight = new Set<Pending>();
  private waiting: Pending[] = [];
  private nextWaiting = 0;
  private mostInFlight: number;
  private mayBeAws: boolean;
  private paceTimer: ReturnType<typeof setTimeout> | undefined;
  private watchTimer: ReturnType<typeof setInterval> | undefined;
  /** The oldest message in flight at the last look, and whether a PINGREQ has followed it. */
  private watched: { message: Pending; isPinged: boolean } | undefined;

  constructor(
    private readonly socket: Duplex,
    settings: IClientOptions,
    private readonly options: MqttSinkOptions,
    private readonly learnt: Learnt,
    private readonly log: Log,
  ) {
    this.opened = this.opening.promise;
    this.mostInFlight = options.maxInFlight;
    this.maxPacketBytes = options.maxPacketBytes;
    this.mayBeAws = AWS.host.test(options.url);
    socket.on("error", (error) => this.end(errorText(error)));
    this.client = createClient(() => socket, { ...settings, clean: true, connectTimeout: options.timeout });
    this.client.on("error", (error) => this.end(errorText(error)));
    this.client.on("close", () => this.end("the broker closed the connection"));
    this.client.on("disconnect", (packet) => this.end(disconnectionText(packet), packet.reasonCode));
    this.client.on("packetreceive", ({ cmd }) => {
      if (cmd === "pingresp" && this.watched?.isPinged) this.watched.message.readAtMs ??= performance.now();
    });
    this.client.on("connect", ({ properties: limits }) => {
      if (limits?.maximumQoS === 0) return this.end("the broker takes no QoS 1, so it would confirm nothing");
      const stated = limits?.maximumPacketSize ?? Number.POSITIVE_INFINITY;
      this.mostInFlight = Math.min(this.mostInFlight, limits?.receiveMaximum ?? this.mostInFlight);
      this.maxPacketBytes = Math.min(this.maxPacketBytes, stated);
      this.mayBeAws ||= stated <= AWS.mostStatedBytes;
      this.opening.resolve();
    });
  }

  get isIdle(): boolean {
    return this.inFlight.size === 0 && this.waiting.length === 0;
  }

  /** Resolves on the PUBACK. Messages leave in the order of the calls. */
  publish(message: Message): Promise<Verdict> {
    if (this.problem) return Promise.resolve({ kind: "unavailable", reason: this.problem });
    return new Promise((answer) => {
      this.waiting.push({ ...message, answer });
      this.sendWaiting();
    });
  }

  private sendWaiting(): void {
    while (!this.problem && !this.paceTimer && this.inFlight.size < this.mostInFlight) {
      const next = this.waiting[this.nextWaiting];
      if (!next) break;
      const isLate = next.isLate();
      const waitMs = isLate ? 0 : this.learnt.pace.take();
      if (waitMs > 0) {
        this.paceTimer = setTimeout(() => {
          this.paceTimer = undefined;
          this.sendWaiting();
        }, waitMs);
        break;
      }
      this.nextWaiting++;
      if (isLate) next.answer(OUT_OF_TIME);
      else this.send(next);
    }
    if (2 * this.nextWaiting >= this.waiting.length)
      [this.waiting, this.nextWaiting] = [this.waiting.slice(this.nextWaiting), 0];
  }

  private send(message: Pending): void {
    this.inFlight.add(message);
    this.watchTimer ??= setInterval(() => this.watch(), WATCH_INTERVAL_MS);
    this.client.publish(message.topic, message.payload, { qos: 1, retain: message.retain }, (error) => {
      this.inFlight.delete(message);
      if (!error) this.learnt.pace.noteAck();
      const kind = REFUSALS.get(error && "code" in error ? error.code : undefined) ?? "unavailable";
      message.answer(error ? { kind, reason: `the broker did not take the message: ${errorText(error)}` } : WRITTEN);
      this.sendWaiting();
    });
  }

  /** Tells a broker that discards from a slow link: a PINGRESP shows that it has read all that came before. */
  private watch(): void {
    const [oldest] = this.inFlight;
    const nowMs = performance.now();
    if (!oldest) {
      clearInterval(this.watchTimer);
      this.watchTimer = undefined;
    } else if (oldest !== this.watched?.message) this.watched = { message: oldest, isPinged: false };
    else if (!this.learnt.pace.wasBusy) return;
    else if (!this.watched.isPinged) {
      this.watched.isPinged = true;
      this.client.sendPing();
    } else if (nowMs - (oldest.readAtMs ?? nowMs) >= PATIENCE_MS) this.giveUp();
  }

  /** For messages that the broker leaves unanswered. */
  giveUp(): void {
    if (this.problem) return;
    const { pace } = this.learnt;
    if (pace.wasBusy && this.inFlight.size > 0) {
      const advice = `slowing to ${pace.slowDown()} a second; set "maxMessagesPerSecond" to its limit`;
      this.log.warnRarely("pace", `the broker leaves messages unanswered: ${advice}`);
    }
    this.end("the broker left messages unanswered");
  }

  /** A broker that has a lower limit than it states shows it only by failing on the same large message for ever. */
  private learnFrom(oldest: Pending, reasonCode: number | undefined): void {
    const bytes = Buffer.byteLength(oldest.payload);
    const isOverAws = bytes > AWS.payloadBytes;
    const isSaid = reasonCode === PACKET_TOO_LARGE;
    if (!(isOverAws && (this.mayBeAws || isSaid)) && !(isSaid && this.inFlight.size === 1)) return;
    this.learnt.maxPayloadBytes = isOverAws ? AWS.payloadBytes : bytes - 1;
    this.log.warnRarely(
      "payload",
      `the broker takes less than it states: payloads now stay within ${this.learnt.maxPayloadBytes} bytes`,
    );
  }

  /** With a DISCONNECT, so that the broker does not publish the will. */
  async leave(problem: string): Promise<void> {
    if (!this.problem && this.client.connected && this.isIdle) {
      this.problem = problem;
      await Promise.race([this.client.endAsync().catch(() => {}), sleep(FAREWELL_MS, undefined, { ref: false })]);
      this.problem = undefined;
    }
    this.end(problem);
  }

  end(problem: string, reasonCode?: number): void {
    if (this.problem) return;
    this.problem = `cannot publish to ${new URL(this.options.url).host}: ${problem}`;
    this.opening.reject(new Error(this.problem));
    clearTimeout(this.paceTimer);
    clearInterval(this.watchTimer);
    const [oldest] = this.inFlight;
    if (oldest) this.learnFrom(oldest, reasonCode);
    for (const { answer } of [...this.inFlight, ...this.waiting.slice(this.nextWaiting)])
      answer({ kind: "unavailable", reason: this.problem });
    this.client.end(true);
    this.socket.destroy();
  }
}
