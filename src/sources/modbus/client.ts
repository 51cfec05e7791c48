// Reads from the units on one line, one request at a time. It has no way to write.
import { systemClock as clock, sleep, waitAtMost } from "../../base/clock.ts";
import { DeadlinePassed, withDeadline } from "../../base/deadline.ts";
import { Mutex } from "../../base/mutex.ts";
import { EXCEPTION_FLAG, type Framing, isReplyTo, type ReadRequest, RtuFraming, TcpFraming } from "./framing.ts";
import { type Line, LineClosed, type LineListener, openTcp } from "./line.ts";
import type { ModbusOptions } from "./options.ts";
import { openSerial } from "./serial.ts";
import { type Endpoint, endpointOf } from "./url.ts";

const EXCEPTIONS: Record<number, string> = {
  1: "illegal function: the device can't read this table",
  2: "illegal data address: the device has nothing there",
  3: "illegal data value: the device refuses a request of this size",
  4: "server device failure",
  5: "acknowledge: the device needs more time",
  6: "server device busy",
  7: "negative acknowledge",
  8: "memory parity error",
  10: "gateway path unavailable",
  11: "gateway target device failed to respond",
};

/** The device answered, with a refusal. */
export class ModbusException extends Error {
  constructor(readonly code: number) {
    super(`exception ${code}, ${EXCEPTIONS[code] ?? "which the standard does not name"}`);
  }
}

class NoAnswer extends Error {}

export type Read = (request: ReadRequest) => Promise<Buffer>;

/** After this many time-outs in a row, a connection is taken for dead. A PLC that lost power never closes its end. */
const MOST_SILENT_REQUESTS = 2;
/** How long after its time-out an RTU reply is still expected. */
const LATEST_REPLY_MS = 120_000;
const LONGEST_CLOSE_MS = 2000;
/** Setting up a serial port runs a program, which a busy small machine is slow to start. */
const SERIAL_SETUP_MS = 10_000;
/** The silence that RTU wants between frames, in the time of a byte, and at the least. */
const GAP_BYTES = 3.5;
const SHORTEST_GAP_MS = 2;

export class ModbusClient {
  private readonly endpoint: Endpoint;
  private readonly framing: Framing;
  private readonly mutex = new Mutex();
  private readonly closing = new AbortController();
  private line: Line | undefined;
  private waiting: PromiseWithResolvers<Buffer> | undefined;
  private lastFailedOpen: { atMs: number; error: unknown } | undefined;
  private silentRequests = 0;
  private bytesSinceRequest = 0;

  constructor(private readonly options: Pick<ModbusOptions, "url" | "timeout" | "pause">) {
    this.endpoint = endpointOf(options.url);
    const patienceMs = options.timeout + LATEST_REPLY_MS;
    this.framing = this.endpoint.framing === "tcp" ? new TcpFraming() : new RtuFraming(clock, patienceMs);
  }

  /** Gives `work` the line to itself, so that one device's values are read close together in time. */
  withLine<T>(work: (read: Read) => Promise<T>): Promise<T> {
    const askedAtMs = clock.monotonicMs();
    return this.mutex.run(() => {
      // Those who queued behind a failed connection share its failure, and don't each wait for a time-out of their own.
      const failed = this.lastFailedOpen;
      return failed && failed.atMs >= askedAtMs
        ? Promise.reject(failed.error)
        : work((request) => this.readOrReconnect(request));
    });
  }

  async close(): Promise<void> {
    this.closing.abort(new Error("the source is stopping"));
    const idle = this.mutex.run(async () => {});
    // The next reader of an RTU line could take a reply that is on its way for its own.
    if (this.endpoint.framing === "rtu") await waitAtMost(clock, LONGEST_CLOSE_MS, idle);
    this.drop(this.closing.signal.reason);
    await idle;
  }

  /** A device that has restarted, or that closes idle connections, may show it only when it is next asked. */
  private async readOrReconnect(request: ReadRequest): Promise<Buffer> {
    const wasOpen = this.line !== undefined;
    try {
      return await this.read(request);
    } catch (error) {
      if (!wasOpen || !(error instanceof LineClosed)) throw error;
      return await this.read(request);
    }
  }

  private async read(request: ReadRequest): Promise<Buffer> {
    const probe = this.framing.probeBefore(request);
    if (probe) {
      // Any sign of life will do, if it leaves no doubt about the next reply.
      const failure = await this.exchange(probe).then(
        () => new NoAnswer(`unit ${request.unit} is still answering earlier requests`),
        (error: unknown) => error,
      );
      if (this.framing.probeBefore(request)) throw failure;
    }
    const reply = await this.exchange(request);
    if (!isReplyTo(request, reply))
      throw new Error(`unit ${request.unit} answered with something other than was asked`);
    if (reply.readUInt8(0) & EXCEPTION_FLAG) throw new ModbusException(reply.readUInt8(1));
    return reply.subarray(2);
  }

  private async exchange(request: ReadRequest): Promise<Buffer> {
    this.closing.signal.throwIfAborted();
    const line = this.line ?? (await this.open());
    const { pause, timeout } = this.options;
    const pauseMs = line.byteMs ? Math.max(pause, GAP_BYTES * line.byteMs, SHORTEST_GAP_MS) : pause;
    if (pauseMs > 0) await sleep(clock, Math.ceil(pauseMs));
    if (line !== this.line) throw new LineClosed();
    const waiting = Promise.withResolvers<Buffer>();
    this.waiting = waiting;
    this.bytesSinceRequest = 0;
    const transferMs = line.byteMs * (13 + 2 * Math.min(request.count, 125));
    // If the process was held up, the timer fires before a reply that came in time is read. So wait one more turn.
    let cancel = clock.after(timeout + transferMs, () => {
      cancel = clock.after(1, () => waiting.reject(this.noAnswer(request)));
    });
    try {
      line.write(this.framing.encode(request));
      const reply = await waiting.promise;
      this.silentRequests = 0;
      return reply;
    } catch (error) {
      // If the write itself threw, nobody awaits the promise that `drop` would reject.
      this.waiting = undefined;
      const mayBeAlive = ++this.silentRequests < MOST_SILENT_REQUESTS || this.endpoint.serial;
      if (!(error instanceof NoAnswer && mayBeAlive)) this.drop(error);
      throw error;
    } finally {
      cancel();
      this.waiting = undefined;
    }
  }

  private noAnswer({ unit }: ReadRequest): NoAnswer {
    const causes = this.endpoint.framing === "rtu" ? ", as with a late reply, or a wrong baud rate or parity" : "";
    const strays = this.bytesSinceRequest > 0 ? `; ${this.bytesSinceRequest} other bytes came${causes}` : "";
    return new NoAnswer(`timed out: unit ${unit} gave no answer within ${this.options.timeout / 1000}s${strays}`);
  }

  private async open(): Promise<Line> {
    const { endpoint } = this;
    let line: Line | undefined;
    const listener: LineListener = {
      onBytes: (bytes) => line === this.line && this.onBytes(bytes),
      onEnd: (error) => line === this.line && this.drop(error),
    };
    try {
      const limitMs = endpoint.serial ? SERIAL_SETUP_MS : this.options.timeout;
      line = await withDeadline(clock, limitMs, this.closing.signal, (signal) =>
        endpoint.serial
          ? openSerial(endpoint.serial, listener, signal)
          : openTcp(endpoint.host, endpoint.port, listener, signal),
      );
    } catch (cause) {
      const error = cause instanceof DeadlinePassed ? new Error(`cannot connect: ${cause.message}`) : cause;
      this.lastFailedOpen = { atMs: clock.monotonicMs(), error };
      throw error;
    }
    this.line = line;
    this.silentRequests = 0;
    if (this.closing.signal.aborted) this.drop(this.closing.signal.reason);
    return line;
  }

  private onBytes(bytes: Buffer): void {
    this.bytesSinceRequest += bytes.length;
    try {
      const reply = this.framing.take(bytes);
      if (reply) this.waiting?.resolve(reply);
    } catch (error) {
      this.drop(error);
    }
  }

  private drop(error: unknown): void {
    const { line } = this;
    this.line = undefined;
    line?.close();
    this.framing.reset();
    this.waiting?.reject(error);
  }
}
