// Keeps a connection to the hub, whether or not there are events, and passes on what goes over it besides them.

import type { Clock } from "../../base/clock.ts";
import { DeadlinePassed, withDeadline } from "../../base/deadline.ts";
import { errorText } from "../../base/errors.ts";
import { wallClock } from "../../base/wall-clock.ts";
import type { SinkContext } from "../../contracts/sink.ts";
import type { HubNote } from "../../protocols/hub/messages.ts";
import { HubCommands } from "./commands.ts";
import { Connection, type ConnectionSettings } from "./connection.ts";
import type { Dialler } from "./dial.ts";
import type { HubSinkOptions } from "./options.ts";
import { Reporter } from "./reporter.ts";

const TICK_MS = 500;
const REPORT_EVERY_MS = 2000;
/** What the runner may take, past a batch's time-out, to get it to the hub. */
const SLACK_MS = 3000;
const FIRST_WAIT_MS = 500;
const WAIT_GROWTH = 1.4;
/** Asking a hub that can't be reached costs a packet, and one that refuses a TLS handshake. Silence may be either. */
export const LONGEST_WAIT_MS = { unreachable: 30_000, silent: 120_000, refusing: 900_000 };
/** A connection that ends sooner counts as a failure too, or a site would redial a hub that drops it without pause. */
const STEADY_MS = 60_000;

function failureOf(error: unknown): keyof typeof LONGEST_WAIT_MS {
  if (error instanceof DeadlinePassed) return "silent";
  return error instanceof AggregateError || Object.hasOwn(Object(error), "syscall") ? "unreachable" : "refusing";
}

export class Link {
  /** Why there is no connection. */
  problem: string | undefined;
  private connection: Connection | undefined;
  private opening: Promise<Connection> | undefined;
  private readonly reporter: Reporter;
  private commands: HubCommands | undefined;
  private readonly closing = new AbortController();
  private stopTicking: (() => void) | undefined;
  private failures = 0;
  private briefConnections = 0;
  private redialAtMs = 0;
  private reportAtMs = 0;

  constructor(
    private readonly options: HubSinkOptions,
    private readonly context: SinkContext,
    private readonly dialler: Pick<Dialler, "dial">,
    private readonly clock: Clock,
  ) {
    this.reporter = new Reporter(options.batch.timeout + SLACK_MS);
  }

  get hubWaitsFor(): string | undefined {
    return this.connection?.hubWaitsFor;
  }

  keepUp(): void {
    if (!this.stopTicking && !this.closing.signal.aborted) this.tick();
  }

  /** Gives the connection, and dials at once if there is none. */
  async connected(): Promise<Connection> {
    this.noticeEnd();
    if (this.connection) return this.connection;
    this.opening ??= this.open().finally(() => (this.opening = undefined));
    return await this.opening;
  }

  /** Gives the site's name at the hub. */
  async tryLogin(signal: AbortSignal): Promise<string | undefined> {
    const connection = await this.greet(signal, true);
    await connection.close();
    return connection.site;
  }

  async close(): Promise<void> {
    this.stopTicking?.();
    this.commands?.stop();
    this.closing.abort(new Error("the sink is closed"));
    if (this.connection) await this.report(this.connection);
    await this.connection?.close();
  }

  private tick(): void {
    this.stopTicking = this.clock.after(TICK_MS, () => this.tick());
    const nowMs = this.clock.monotonicMs();
    this.connection?.checkLife();
    this.noticeEnd();
    if (this.connection && nowMs >= this.reportAtMs) void this.report(this.connection);
    if (this.connection || this.opening || nowMs < this.redialAtMs) return;
    this.connected().then(
      () => this.context.retryNow?.(),
      (error: unknown) => this.context.log.warnRarely("link", `no link to the hub: ${errorText(error)}`),
    );
  }

  private noticeEnd(): void {
    if (!this.connection?.cause) return;
    const { cause, ageMs } = this.connection;
    this.connection = undefined;
    this.problem = errorText(cause);
    this.briefConnections = ageMs < STEADY_MS ? this.briefConnections + 1 : 0;
    this.waitAfter(this.briefConnections / 2, LONGEST_WAIT_MS.refusing);
  }

  private waitAfter(failures: number, longestMs: number): void {
    const { backOff, intervals } = this.options.retry;
    const mostMs = backOff ? longestMs : (intervals.at(-1) ?? longestMs);
    // A whole fleet loses its hub in the same second, and should not return in the same second too.
    const waitMs = Math.min(mostMs, FIRST_WAIT_MS * WAIT_GROWTH ** failures) * (0.75 + Math.random() / 2);
    this.redialAtMs = this.clock.monotonicMs() + waitMs;
  }

  private async open(): Promise<Connection> {
    try {
      const { timeout } = this.options;
      const connection = await withDeadline(this.clock, timeout, this.closing.signal, (signal) =>
        this.greet(signal, false),
      );
      if (this.problem !== undefined) this.context.log.debug(`linked to the hub again, as "${connection.site}"`);
      this.reporter.startAnew();
      await this.report(connection);
      if (this.closing.signal.aborted) connection.end(this.closing.signal.reason);
      [this.connection, this.problem, this.failures] = [connection, undefined, 0];
      return connection;
    } catch (error) {
      this.problem = errorText(error);
      this.waitAfter(++this.failures, LONGEST_WAIT_MS[failureOf(error)]);
      throw error;
    }
  }

  private async greet(signal: AbortSignal, isTrial: boolean): Promise<Connection> {
    const settings: ConnectionSettings = {
      gatewayId: this.context.gatewayId ?? "",
      keepaliveMs: this.options.keepalive,
      // Within a write's deadline, so that the same write can go on over a new connection.
      patienceMs: (2 * this.options.timeout) / 3,
      onNote: (note, from) => this.take(note, from),
    };
    const connection = new Connection(await this.dialler.dial(signal, isTrial), settings, this.clock);
    await connection.welcomed(signal).catch((error: Error) => {
      connection.end(error);
      throw error;
    });
    return connection;
  }

  private take(note: HubNote, connection: Connection): void {
    const { timeMs, rules } = note;
    const { site } = this.context;
    if (timeMs !== undefined) wallClock.hear(timeMs + connection.roundTripMs / 2);
    if (rules !== undefined) void site?.takeRules(rules).then(() => (this.reportAtMs = 0));
    if (!site || this.closing.signal.aborted || !(note.command || note.askOutcomes)) return;
    this.commands ??= new HubCommands(site.commands, this.context);
    this.commands.take(note, connection);
  }

  private async report(connection: Connection): Promise<void> {
    this.reportAtMs = Number.POSITIVE_INFINITY;
    try {
      const report = await this.context.site?.report();
      const send = (changes: object) => connection.tell({ report: changes });
      if (report && !connection.cause)
        this.reporter.offer(report, this.clock.monotonicMs(), connection.batchBytes, send);
    } catch (error) {
      this.context.log.warnRarely("report", `cannot tell the hub this gateway's status: ${errorText(error)}`);
    }
    this.reportAtMs = this.clock.monotonicMs() + REPORT_EVERY_MS;
  }
}
