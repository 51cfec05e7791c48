// The real two ends of the link to a hub, over simulated sockets. The hub's channel is a list of rows and a map.
import { EventEmitter } from "node:events";
import * as v from "valibot";
import { sleep } from "../../src/base/clock.ts";
import { createLog } from "../../src/base/log.ts";
import { NotAccepting } from "../../src/event/message.ts";
import { Link } from "../../src/sinks/hub/link.ts";
import { hubSinkOptions } from "../../src/sinks/hub/options.ts";
import { createHubSink } from "../../src/sinks/hub/sink.ts";
import { SourceFleet } from "../../src/sources/edges/fleet.ts";
import { edgesOptions } from "../../src/sources/edges/options.ts";
import { SiteLink } from "../../src/sources/edges/site-link.ts";
import type { SimulatedClock } from "./clock.ts";

const log = createLog({ level: "off" });
const KEEPALIVE_MS = 5000;

/** One end of a WebSocket, and of the socket below it. */
class End extends EventEmitter {
  peer: End;
  bufferedAmount = 0;
  isPaused = false;
  /** Nothing that it sends arrives, not even a close. */
  isMute = false;
  private isClosed = false;
  private arrivesAtMs = 0;

  constructor(
    private readonly clock: SimulatedClock,
    private readonly latencyMs: () => number,
  ) {
    super();
  }

  send(message: Buffer, done?: () => void) {
    this.carry(() => {
      if (!this.peer.isClosed) for (const event of ["data", "message"]) this.peer.emit(event, message);
    });
    done?.();
  }

  close(code = 1005) {
    this.carry(() => this.peer.closed(code));
    this.closed(code);
  }

  terminate = () => this.close(1006);
  pause() {}
  resume() {}

  closed(code = 1006) {
    if (!this.isClosed) this.clock.after(0, () => this.emit("close", code));
    this.isClosed = true;
  }

  private carry(arrive: () => void) {
    if (this.isMute || this.isClosed) return;
    this.arrivesAtMs = Math.max(this.arrivesAtMs, this.clock.nowMs + this.latencyMs());
    this.clock.after(this.arrivesAtMs - this.clock.nowMs, arrive);
  }
}

export class SimulatedHub {
  /** Each with whether the hub was expecting a backlog when it stored it. */
  readonly rows = [];
  expectsBacklog = false;
  isReachable = true;
  isBlocked = false;
  latencyMs = 10;
  /** The site's end and the hub's, of the latest connection. */
  ends: End[] = [];
  private readonly state = new Map<string, string>();
  private hub: { isAlive: boolean; fleet?: SourceFleet; context?; link?: SiteLink };
  private site = { isAlive: true };

  constructor(
    private readonly clock: SimulatedClock,
    private readonly sinkOptions: object,
  ) {
    this.restart();
  }

  /** A SIGKILL of the hub. It can fall before a commit, or between the commit and its answer. */
  restart() {
    if (this.hub) this.hub.isAlive = false;
    this.ends[1]?.terminate();
    const hub: typeof this.hub = { isAlive: true };
    const step = async () => {
      do await sleep(this.clock, this.isBlocked ? 200 : 4);
      while (this.isBlocked && hub.isAlive);
      if (!hub.isAlive) throw new NotAccepting("killed");
    };
    const commit = async ({ readings = [], state = [] }) => {
      await step();
      for (const reading of readings) this.rows.push({ reading, expectedBacklog: this.expectsBacklog });
      for (const { key, value } of state) value === null ? this.state.delete(key) : this.state.set(key, value);
      await step();
    };
    const backlog = (_site, isToCome) => step().then(() => (this.expectsBacklog = isToCome));
    const intake = { submitPart: commit, remember: (state) => commit({ state }), backlog, countRefused: this.refuse };
    hub.context = { name: "sites", baseFolder: "", log, intake, state: new Map(this.state) };
    hub.fleet = new SourceFleet(v.parse(edgesOptions, { type: "edges" }), hub.context);
    this.hub = hub;
  }

  /** For each start of the site, whose last run has been killed. */
  sink() {
    this.site.isAlive = false;
    this.ends[0]?.terminate();
    const site = { isAlive: true };
    this.site = site;
    const after = (delayMs, callback) => this.clock.after(delayMs, () => site.isAlive && callback());
    const clock = { monotonicMs: this.clock.monotonicMs, wallMs: this.clock.wallMs, after };
    const options = v.parse(hubSinkOptions, {
      type: "hub",
      url: "ws://hub",
      keepalive: KEEPALIVE_MS,
      ...this.sinkOptions,
    });
    const context = { name: "hub", gatewayId: "test", baseFolder: "", log };
    const dial = async () => {
      await sleep(clock, this.latencyMs);
      if (!this.isReachable) throw Object.assign(new Error("no route"), { syscall: "connect" });
      const end = this.accept();
      return { webSocket: end, socket: end, askedAtMs: this.clock.nowMs, validity: undefined } as never;
    };
    return createHubSink(options, context, new Link(options, context, { dial }, clock));
  }

  private refuse(reason: string) {
    throw new Error(`the hub refused a message: ${reason}`);
  }

  private accept() {
    const { hub } = this;
    const [near, far] = [0, 1].map(() => new End(this.clock, () => this.latencyMs));
    [near.peer, far.peer] = [far, near];
    this.ends = [near, far];
    hub.link?.end("replaced");
    const settings = {
      context: hub.context,
      dictionaryBytes: 3000,
      keepaliveMs: KEEPALIVE_MS,
      onNote() {},
      onEnd() {},
    };
    hub.link = new SiteLink(far as never, far as never, hub.fleet.site("plant"), settings, this.clock);
    return near;
  }
}
