// Keeps the list of devices across restarts. It is no part of the promise, so it has a file of its own, which is
// written seldom and never synced.
import { createReadStream, createWriteStream } from "node:fs";
import { rename } from "node:fs/promises";
import { createInterface } from "node:readline";
import { pipeline } from "node:stream/promises";
import { createGunzip, createGzip } from "node:zlib";
import { systemClock as clock, sleep } from "../../base/clock.ts";
import { errorCode, errorText } from "../../base/errors.ts";
import type { Log } from "../../base/log.ts";
import type { Device, Devices } from "./devices.ts";

const DEVICES_A_LINE = 500;
const FIRST_INTERVAL_MS = 2000;
const LONGEST_INTERVAL_MS = 900_000;
/** What it may write: about 10 MB a day, and this much at once. A write costs the disk some pages besides. */
const WEAR = { bytesPerMs: 0.12, burstBytes: 1_000_000, writeBytes: 16_000 };

export class DeviceFile {
  private saved = { seen: 0, admitted: 0, atMs: clock.monotonicMs() };
  private intervalMs = FIRST_INTERVAL_MS;
  private allowedBytes = WEAR.burstBytes;
  private saving: Promise<void> | undefined;

  constructor(
    private readonly path: string,
    private readonly devices: Devices,
    private readonly log: Log,
  ) {}

  /** A missing or damaged file only means a shorter list. */
  async load(): Promise<void> {
    const input = createGunzip();
    try {
      await Promise.all([pipeline(createReadStream(this.path), input), this.restoreFrom(input)]);
    } catch (error) {
      if (errorCode(error) !== "ENOENT") this.log.warn(`cannot read all of ${this.path}: ${errorText(error)}`);
    }
    this.saved.admitted = this.devices.admitted;
  }

  /** Call it every few seconds. New devices are saved soon, and new values more and more rarely. */
  tick(): void {
    const sinceMs = clock.monotonicMs() - this.saved.atMs;
    const isDue =
      !this.saving && sinceMs >= (this.devices.admitted > this.saved.admitted ? FIRST_INTERVAL_MS : this.intervalMs);
    const hasNews = this.devices.seen > this.saved.seen;
    if (isDue && hasNews && this.allowedBytes + sinceMs * WEAR.bytesPerMs > 0) void this.save();
  }

  /** Never rejects. Call it at a stop too, since the time of the last save is taken for the start of the downtime. */
  async save(): Promise<void> {
    while (this.saving) await this.saving;
    if (this.devices.admitted === 0) return;
    const { seen, admitted } = this.devices;
    const atMs = clock.monotonicMs();
    this.allowedBytes = Math.min(WEAR.burstBytes, this.allowedBytes + (atMs - this.saved.atMs) * WEAR.bytesPerMs);
    this.intervalMs = Math.min(LONGEST_INTERVAL_MS, 2 * this.intervalMs);
    this.saved = { seen, admitted, atMs };
    this.saving = this.write().catch((error: unknown) =>
      this.log.debug(`cannot write ${this.path}: ${errorText(error)}`),
    );
    await this.saving;
    this.saving = undefined;
  }

  private async write(): Promise<void> {
    const output = createWriteStream(`${this.path}~`);
    try {
      await pipeline(this.lines(), createGzip(), output);
      await rename(`${this.path}~`, this.path);
    } finally {
      this.allowedBytes -= output.bytesWritten + WEAR.writeBytes;
    }
  }

  private async *lines(): AsyncGenerator<string> {
    const [all, savedMs] = [this.devices.list(), clock.wallMs()];
    for (let start = 0; start < all.length; start += DEVICES_A_LINE) {
      yield `${JSON.stringify({ savedMs, devices: all.slice(start, start + DEVICES_A_LINE) })}\n`;
      await sleep(clock, 0);
    }
  }

  private async restoreFrom(input: NodeJS.ReadableStream): Promise<void> {
    for await (const line of createInterface({ input })) {
      const { savedMs, devices } = JSON.parse(line) as { savedMs: number; devices: Device[] };
      const stoppedMs = Math.max(0, clock.wallMs() - savedMs);
      for (const device of devices) this.devices.restore({ ...device, unwatchedMs: device.unwatchedMs + stoppedMs });
    }
  }
}
