// The sink's way to its broker: one connection at a time, made anew when it breaks or its token is about to expire.
import { randomBytes } from "node:crypto";
import type { Duplex } from "node:stream";
import type { IClientOptions } from "mqtt";
import { systemClock } from "../../base/clock.ts";
import type { SinkContext } from "../../contracts/sink.ts";
import { dial, loginOf } from "../../protocols/mqtt/dial.ts";
import { Connection, type Learnt } from "./connection.ts";
import type { MqttSinkOptions } from "./options.ts";
import { Pace } from "./pace.ts";
import { sasToken } from "./sas.ts";

/** A token is renewed once this much of its life has passed. */
const USED_SHARE = 0.8;

export class Link {
  readonly learnt: Learnt;
  private readonly clientId: string;
  private current: Connection | undefined;
  private opening: Promise<Connection> | undefined;
  private renewAtMs = Number.POSITIVE_INFINITY;

  constructor(
    private readonly options: MqttSinkOptions,
    private readonly context: SinkContext,
  ) {
    this.clientId = options.clientId ?? `cygnet${randomBytes(8).toString("hex")}`;
    this.learnt = { pace: new Pace(options.maxMessagesPerSecond), maxPayloadBytes: Number.POSITIVE_INFINITY };
  }

  get isUsable(): boolean {
    const { current } = this;
    return !!current && !current.problem && !(current.isIdle && systemClock.wallMs() >= this.renewAtMs);
  }

  /** The connection may still be logging in. A trial leaves no will. */
  async connection(isTrial = false): Promise<Connection> {
    if (this.current && this.isUsable) return this.current;
    this.opening ??= this.open(isTrial).finally(() => {
      this.opening = undefined;
    });
    return await this.opening;
  }

  private async socket(): Promise<Duplex> {
    const { options, context } = this;
    if (!/^wss?:/i.test(options.url)) {
      const socket = dial(options, context.baseFolder);
      context.meter?.watch(socket);
      return socket;
    }
    return await (await import("../../protocols/mqtt/web-socket.ts")).dialWebSocket(
      options,
      context.baseFolder,
      context.meter,
    );
  }

  private async open(isTrial: boolean): Promise<Connection> {
    const { options } = this;
    const { sas, keepalive } = options;
    const will = isTrial ? undefined : options.will;
    await this.current?.leave("the token is being renewed");
    const nowMs = systemClock.wallMs();
    if (sas) this.renewAtMs = nowMs + USED_SHARE * sas.validFor;
    const settings: IClientOptions = {
      ...loginOf(options),
      ...(sas && { password: sasToken(options, sas, nowMs) }),
      ...(will && { will: { topic: will.topic, payload: Buffer.from(will.payload), retain: will.retain, qos: 1 } }),
      clientId: this.clientId,
      keepalive: Math.round(keepalive / 1000),
    };
    const connection = new Connection(await this.socket(), settings, options, this.learnt, this.context.log);
    this.current = connection;
    const greet = async () => {
      if (will?.online !== undefined) await connection.publish({ ...will, payload: will.online, isLate: () => false });
    };
    connection.opened.then(greet, () => {});
    return connection;
  }

  async close(): Promise<void> {
    await this.opening?.catch(() => {});
    // What said "online" must not outlast the gateway, so there the broker is left to publish the will.
    if (this.options.will?.online === undefined) await this.current?.leave("the sink has stopped");
    else this.current?.end("the sink has stopped");
  }
}
