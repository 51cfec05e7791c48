// Runs a poller: ticks on the clock's multiples of each interval, back-off for a dead device, and each device's health.
import type { Clock } from "../../base/clock.ts";
import { errorText } from "../../base/errors.ts";
import { fileVersion } from "../../base/file-version.ts";
import type { DeviceStatus, Gathered, PolledDevice, Poller } from "../../contracts/polling.ts";
import type { Source, SourceContext, SourceStatus } from "../../contracts/source.ts";
import { instantFromMs } from "../../event/time.ts";
import { summarise } from "./problems.ts";

interface Watched {
  readonly device: PolledDevice;
  readonly status: DeviceStatus;
  isBusy: boolean;
  failuresInARow: number;
  /** On the monotonic clock. */
  restsUntilMs: number;
}

export class Scheduler implements Source {
  private readonly watched: Watched[];
  /** By interval. Each cancels the next tick. */
  private readonly timers = new Map<number, () => void>();
  private readonly versions: Map<string, string>;
  private lastCommit: Promise<unknown> | undefined;
  private isStopped = false;

  constructor(
    private readonly poller: Poller,
    private readonly maxBackoffMs: number,
    private readonly context: Pick<SourceContext, "intake" | "log">,
    private readonly clock: Clock,
  ) {
    this.versions = new Map(poller.files?.map((path) => [path, fileVersion(path)]));
    this.watched = poller.devices.map((device) => ({
      device,
      status: { state: "starting", polls: 0, failed: 0, skipped: 0, shed: 0 },
      isBusy: false,
      failuresInARow: 0,
      restsUntilMs: 0,
    }));
    for (const [everyMs, group] of Map.groupBy(this.watched, ({ device }) => device.everyMs)) this.plan(everyMs, group);
  }

  /** It stays ready while devices fail, since /readyz should not turn senders away from the other sources for that. */
  status(): SourceStatus {
    const problems = this.watched.flatMap(({ device, status }) =>
      status.problem ? [`${device.name}: ${status.problem}`] : [],
    );
    const devices = this.watched.map(({ device, status, restsUntilMs }) => {
      const restMs = restsUntilMs - this.clock.monotonicMs();
      const nextTryAt =
        restMs > 0 ? instantFromMs(nextTickMs(this.clock.wallMs() + restMs, device.everyMs)) : undefined;
      return [device.name, { ...status, nextTryAt }] as const;
    });
    const { address } = this.poller;
    return { ready: true, address, problem: summarise(problems), devices: Object.fromEntries(devices) };
  }

  hasEditedFiles(): boolean {
    return this.versions.entries().some(([path, version]) => fileVersion(path) !== version);
  }

  async stop(): Promise<void> {
    this.isStopped = true;
    for (const cancel of this.timers.values()) cancel();
    for (const each of this.watched) this.store(each, each.device.leftovers?.() ?? {});
    await this.poller.close();
    await this.lastCommit;
  }

  private plan(everyMs: number, group: Watched[], lastTickMs = Number.NEGATIVE_INFINITY): void {
    const nowMs = this.clock.wallMs();
    // A timer can fire a little early, and must not then tick twice. A clock that was set back is simply followed.
    const isEarly = nowMs < lastTickMs && lastTickMs - nowMs < everyMs / 2;
    const tickMs = nextTickMs(isEarly ? lastTickMs : nowMs, everyMs);
    const tick = () => {
      this.plan(everyMs, group, tickMs);
      // Failing devices go last, so that on a shared line the others don't wait for their time-outs.
      for (const each of group.toSorted((a, b) => a.failuresInARow - b.failuresInARow)) this.onTick(each);
    };
    this.timers.set(everyMs, this.clock.after(tickMs - nowMs, tick));
  }

  private onTick(each: Watched): void {
    const { intake } = this.context;
    if (each.isBusy) {
      each.status.skipped++;
    } else if (intake.blockedBy !== undefined || !intake.hasRoom) {
      each.status.shed++;
      intake.countShed("a poll");
    } else if (this.clock.monotonicMs() >= each.restsUntilMs) {
      void this.poll(each);
    }
  }

  private async poll(each: Watched): Promise<void> {
    const startMs = this.clock.monotonicMs();
    each.isBusy = true;
    try {
      const gathered = await each.device.read();
      this.store(each, gathered);
      each.failuresInARow = 0;
      each.status.lastReadAt = instantFromMs(this.clock.wallMs());
      this.note(each, gathered.problem ? "partial" : "ok", gathered.problem);
    } catch (error) {
      if (this.isStopped) return;
      each.status.failed++;
      this.backOff(each, startMs);
      this.note(each, "failing", errorText(error) || "it failed, and gave no reason");
    } finally {
      each.status.polls++;
      each.isBusy = false;
    }
  }

  /** One failure costs no tick. From then on the wait doubles, starting at the interval or at how long a failure takes. */
  private backOff(each: Watched, startMs: number): void {
    const { everyMs } = each.device;
    const stepMs = Math.max(everyMs, this.clock.monotonicMs() - startMs);
    const waitMs = Math.min(stepMs * 2 ** each.failuresInARow++, this.maxBackoffMs);
    // Half an interval less, so that the tick which ends the wait is not missed by a millisecond.
    each.restsUntilMs = startMs + waitMs - everyMs / 2;
  }

  private note({ device, status }: Watched, state: DeviceStatus["state"], problem: string | undefined): void {
    const { log } = this.context;
    if (state !== status.state && problem) log.warnRarely(`device ${device.name}`, `${device.name}: ${problem}`);
    else if (state !== status.state && status.problem) log.info(`${device.name} is read again`);
    status.state = state;
    status.problem = problem;
  }

  /** The next poll does not wait for the commit. `hasRoom` bounds how many can be waiting. */
  private store({ status }: Watched, { message, readings = [], state }: Gathered): void {
    if (!message && readings.length === 0) return;
    const { intake, log } = this.context;
    const commit = message ? intake.submit(message, state, true, true) : intake.submitPart({ readings, state }, true);
    this.lastCommit = commit.catch((error: unknown) => {
      status.shed++;
      log.warnRarely("shed", `could not store a poll: ${errorText(error)}`);
    });
  }
}

const nextTickMs = (afterMs: number, everyMs: number) => (Math.floor(afterMs / everyMs) + 1) * everyMs;
