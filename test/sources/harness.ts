import { join } from "node:path";
import * as v from "valibot";
import { createLog } from "../../src/base/log.ts";
import { sourceOptions, startSource } from "../../src/config/sources.ts";
import { NotAccepting } from "../../src/contracts/source.ts";
import { archivedIn } from "../support/archive.ts";
import { until } from "../support/basics.ts";
import { TestGateway } from "../support/gateway.ts";

export const slow = { timeout: 120_000 };

export function configWith(source: object, more = {}) {
  const archive = { type: "file", path: "archive", batch: { timeout: "10ms" } };
  return { sources: { it: source }, sinks: { archive }, ...more };
}

export function gatewayWith(source: object, more = {}) {
  return TestGateway.start(configWith(source, more));
}

export function sourceReady(gateway: TestGateway) {
  return until("the sources to be ready", async () => {
    const response = await gateway.admin("/readyz");
    await response.text();
    return response.ok;
  });
}

/** The events in the `archive` sink once it has drained. It is at-least-once, so a repeated event id counts once. */
export async function archived(gateway: TestGateway) {
  await gateway.drained("archive");
  return [...new Map(archivedIn(join(gateway.folder.path, "archive")).map((event) => [event.eventId, event])).values()];
}

/** The attribute `n` of each archived event, once there are at least `count`. */
export async function archivedNumbers(gateway: TestGateway, count = 0) {
  const numbers = async () => (await archived(gateway)).map(({ attrs }) => attrs.n?.value);
  await until(`${count} events`, async () => (await numbers()).length >= count);
  return await numbers();
}

export class ManualIntake {
  /** The calls that wait for `commit`. */
  waiting = [];
  stored = [];
  readonly state = new Map<string, string>();
  readonly refused: string[] = [];
  shed = 0;
  capacity = Number.POSITIVE_INFINITY;
  blockedBy: string | undefined;
  replies;
  private wakers = [];

  get hasRoom() {
    return this.waiting.length < this.capacity;
  }

  room() {
    return new Promise((resolve) => (this.hasRoom ? resolve(undefined) : this.wakers.push(resolve)));
  }

  submit(message, state = []) {
    return new Promise((resolve, reject) => this.waiting.push({ message, state, resolve, reject }));
  }

  offer(message) {
    return this.blockedBy ? Promise.reject(new NotAccepting(this.blockedBy)) : this.submit(message);
  }

  remember(state) {
    return this.submit(undefined, state);
  }

  countRefused(reason: string) {
    this.refused.push(reason);
  }

  countShed() {
    this.shed++;
  }

  commit(count = this.waiting.length) {
    for (const { message, state, resolve } of this.waiting.splice(0, count)) {
      if (message) this.stored.push(message);
      for (const { key, value } of state) value === null ? this.state.delete(key) : this.state.set(key, value);
      resolve({ accepted: 1, replies: this.replies });
    }
    for (const wake of this.wakers.splice(0)) wake();
  }

  /** Commits whatever comes until `isDone`. */
  commitUntil(what: string, isDone: () => unknown) {
    return until(what, () => {
      this.commit();
      return isDone();
    });
  }

  holding(count: number) {
    return until(`${count} calls to wait`, () => this.waiting.length >= count);
  }
}

/** Use it with `await using`. */
export async function sourceAlone(options: object) {
  const intake = new ManualIntake();
  const lines: string[] = [];
  const log = createLog({ level: "info", write: (line) => lines.push(line) });
  const commands = { attach: () => () => {} };
  const context = { name: "it", baseFolder: ".", log, intake, state: new Map(), commands, channelShare: () => 100e6 };
  const source = await startSource(v.parse(sourceOptions, options), context);
  async function stop() {
    const stopped = source.stop();
    for (const { reject } of intake.waiting.splice(0)) reject(new NotAccepting("stopping"));
    await stopped;
  }
  return { source, intake, lines, port: Number(new URL(source.status().address).port), [Symbol.asyncDispose]: stop };
}
