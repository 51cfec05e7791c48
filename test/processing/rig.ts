// The real intake, processing and channel, on the simulation's database and clock. Nothing is delivered.

import { createLog } from "../../src/base/log.ts";
import { WallClock } from "../../src/base/wall-clock.ts";
import { Committer } from "../../src/channel/committer.ts";
import { planSpace } from "../../src/channel/space.ts";
import { SourceIntake } from "../../src/intake/intake.ts";
import { LargeMessages } from "../../src/intake/large-messages.ts";
import { Processing } from "../../src/processing/processing.ts";
import { FILE_SINK, load } from "../config/support.ts";
import { World } from "../simulation/world.ts";

export const START_MS = Date.UTC(2025, 5, 1);
export const timeAt = (seconds: number) => new Date(START_MS + seconds * 1000).toISOString();

/** `seconds` is its event time, from START_MS. */
export function at(seconds: number | undefined, values: object, entityId = "dev1", more = {}) {
  const attrs = Object.entries(values).map(([name, value]) => ({ name, value }));
  const time = seconds === undefined ? undefined : timeAt(seconds);
  return { service: "default", servicePath: "/", entityId, entityType: "Meter", time, attrs, ...more };
}

/** As a hub's link gives it. */
export function from(site: string, reading, more = {}) {
  return { ...reading, origin: { eventId: `${site}-1`, gateway: site, site, receivedAt: timeAt(0), ...more } };
}

export const valuesOf = (event) => Object.fromEntries(event.attrs.map(({ name, value }) => [name, value]));

function configOf({ rules = [], rollups, alarms, enrich, channel, perOrigin }) {
  const sinks = { raw: FILE_SINK, cloud: { ...FILE_SINK, path: "cloud", routedOnly: true } };
  const sources = { web: { type: "http", perOrigin } };
  const config = load(
    { gatewayId: "gw", channel, sources, rules: "r.json", rollups, alarms, sinks },
    {},
    { "r.json": { rules } },
  );
  return { ...config, enrich: enrich ?? {} };
}

export class Rig {
  world: World;
  processing: Processing;
  /** Raise it before a restart for a reboot. */
  boot = 0;
  /** Time that passed without any timer firing. */
  frozenMs = 0;
  intake: SourceIntake;
  private offered = [];
  private run = { isAlive: false };
  private epochs = 0;

  private constructor(private setup) {}

  /** `setup` has `rules`, `rollups`, `alarms` and `channel` as in the files, and `enrich` and `queries` as they are loaded. */
  static async start(setup = {}) {
    const rig = new Rig(setup);
    const { maxBytes } = configOf(rig.setup).channel;
    const plan = { ...planSpace(maxBytes, maxBytes / 10), ...rig.setup.plan };
    rig.world = await World.start({ sinks: {}, plan, seed: rig.setup.seed });
    await rig.restart();
    return rig;
  }

  /** As after a SIGKILL. */
  async restart(changes = {}) {
    this.setup = { ...this.setup, ...changes };
    const config = configOf(this.setup);
    const { world } = this;
    this.run.isAlive = false;
    const run = { isAlive: true };
    this.run = run;
    await world.restart();
    const { channel } = world;
    const after = (delayMs, callback) => world.clock.after(delayMs, () => run.isAlive && callback());
    const clock = { monotonicMs: () => world.clock.monotonicMs() + this.frozenMs, wallMs: world.clock.wallMs, after };
    const log = createLog({ level: "info", clock, write: (line) => world.logged.push(line) });
    const commit = (submission) => committer.commit(submission, { canWait: true }, undefined);
    const { wallMs: systemMs, monotonicMs } = clock;
    const sources = { systemMs, monotonicMs, bootMs: monotonicMs, bootId: () => `boot${this.boot}` };
    const wallClock = new WallClock(sources, Date.UTC(2020, 0, 1));
    wallClock.waitUntil(monotonicMs() + 600_000);
    const opening = Processing.open(config, {
      channel,
      channelBytes: config.channel.maxBytes,
      clock,
      log,
      commit,
      wallClock,
    });
    await this.advance(2);
    const processing = await opening;
    await processing.configure(config, this.setup.queries);
    const newEpoch = () => `p${++this.epochs}`;
    const committer = new Committer({ channel, clock, log, commitIntervalMs: 0, newEpoch, processor: processing });
    const decoder = { decode: () => ({ readings: this.offered }) };
    const parts = { channel, committer, processing, gatewayId: "gw", clock, redact: config.redact };
    this.intake = new SourceIntake("web", decoder, log, parts, new LargeMessages(parts, log));
    this.processing = processing;
    let isStarted = false;
    void processing.fitChannel().then(() => {
      isStarted = true;
      return processing.run();
    });
    await this.advance(0);
    while (!isStarted) await this.advance(10);
  }

  async reload(changes) {
    this.setup = { ...this.setup, ...changes };
    await this.processing.configure(configOf(this.setup), this.setup.queries);
  }

  advance(ms: number) {
    return this.world.clock.advance(ms);
  }

  /** As an HTTP request. It settles with whether it was acknowledged, once the clock has been advanced. */
  offer(...readings) {
    this.offered = readings;
    return this.intake.offer({ kind: "path", address: "/", body: new Uint8Array() }).then(
      () => true,
      () => false,
    );
  }

  async send(...readings) {
    const answer = this.offer(...readings);
    await this.advance(50);
    return await answer;
  }

  async closeWindows() {
    const closing = this.processing.closeWindows();
    await this.advance(200);
    await closing;
  }

  events(sink = "raw") {
    return this.world.held(sink).sort((a, b) => a.sequence - b.sequence);
  }

  values(sink = "raw") {
    return this.events(sink).map(valuesOf);
  }

  get status() {
    const { accepted, filtered } = this.world.channelDb.ledger;
    return { accepted, filtered, ...this.processing.status() };
  }

  stateRows(table: string) {
    return this.world.db.all("SELECT key FROM state WHERE space = ?", `processing:${table}`).length;
  }
}
