// One entity's nodes: subscribed to and collected between polls, or read at each poll.
import { createHash } from "node:crypto";
import { AttributeIds, ClientMonitoredItemGroup, type DataValue, TimestampsToReturn } from "node-opcua-client";
import { systemClock, waitAtMost } from "../../base/clock.ts";
import type { Gathered } from "../../contracts/polling.ts";
import { type Attribute, identityOf, type Reading } from "../../event/event.ts";
import { stringifyJson } from "../../event/json.ts";
import type { Instant } from "../../event/time.ts";
import { summarise } from "../polling/problems.ts";
import type { Connection } from "./connection.ts";
import type { DeviceOptions, OpcuaOptions } from "./options.ts";
import { attributeOf, timeOf } from "./values.ts";

interface Point {
  readonly name: string;
  readonly nodeId: string;
  /** Under which `latest` is stored. */
  readonly stateKey: string;
  /** Why it has no value at present. */
  problem?: string | undefined;
  isMonitored: boolean;
  /** Since the last poll, oldest first. */
  changes: { time: Instant | undefined; attribute: Attribute; bytes: number }[];
  changeBytes: number;
  /** Stands for the time and value of its latest change. */
  latest?: string | undefined;
}

/** Small PLCs refuse longer requests. */
const NODES_A_REQUEST = 100;
/** How many changes the server keeps for a node between two of its messages. */
const SERVER_QUEUE = 100;
/** How often a node that the server refused is tried again, as it may appear once the PLC's program runs. */
const RETRY_MS = 10_000;
const FIRST_VALUES_MS = 2000;
const NO_NAMESPACE = "the server has no such namespace";

/** What a waiting change takes in memory, beyond its text. */
const CHANGE_OVERHEAD_BYTES = 150;

const fingerprint = (text: string) => createHash("sha1").update(text).digest("base64url").slice(0, 11);

export class OpcuaDevice {
  private readonly points: Point[];
  private subscribedOn: Connection | undefined;
  private retryAtMs = 0;
  private overflowed = 0;

  constructor(
    deviceName: string,
    private readonly options: DeviceOptions,
    private readonly source: OpcuaOptions,
    private readonly mostBytesAPoint: number,
    stored: ReadonlyMap<string, string> | undefined,
  ) {
    this.points = Object.entries(options.points).map(([name, nodeId]) => {
      const stateKey = JSON.stringify([deviceName, name]);
      return { name, nodeId, stateKey, isMonitored: false, changes: [], changeBytes: 0, latest: stored?.get(stateKey) };
    });
  }

  /** One event with every point as it is now. Each attribute has the server's time for it. */
  async readAll(connection: Connection): Promise<Gathered> {
    const attrs: Attribute[] = [];
    for await (const { points, nodes } of this.requests(connection, this.points)) {
      const values = await connection.call((session) => session.read(nodes));
      points.forEach((point, index) => {
        const value = values[index];
        const attribute = value && this.judge(point, value);
        if (attribute) attrs.push({ ...attribute, time: timeOf(value) });
      });
    }
    if (attrs.length === 0) throw new Error(this.problem());
    return { readings: [{ ...identityOf(this.options), attrs }], problem: this.problem() };
  }

  /** Subscribes if it has not yet on this connection, and gives the changes so far. */
  async collect(connection: Connection): Promise<Gathered> {
    if (connection !== this.subscribedOn) {
      for (const point of this.points) point.isMonitored = false;
      [this.subscribedOn, this.retryAtMs] = [connection, 0];
    }
    if (performance.now() >= this.retryAtMs) {
      await this.monitor(connection);
      this.retryAtMs = performance.now() + RETRY_MS;
    }
    const gathered = this.takeChanges();
    if (gathered.readings?.length === 0 && this.points.every(({ problem }) => problem)) throw new Error(this.problem());
    return gathered;
  }

  /** Changes that the server gave the same time become one event. */
  takeChanges(): Gathered {
    const byTime = new Map<string, Reading>();
    const changed = this.points.filter(({ changes }) => changes.length > 0);
    for (const point of changed) {
      point.changeBytes = 0;
      const seen = new Map<Instant | undefined, number>();
      for (const { time, attribute } of point.changes.splice(0)) {
        // Two changes of one point within a millisecond need an event each.
        const repeat = seen.get(time) ?? 0;
        seen.set(time, repeat + 1);
        const key = `${time} ${String(repeat).padStart(6, "0")}`;
        const reading = byTime.get(key) ?? { ...identityOf(this.options), time, attrs: [] };
        byTime.set(key, reading);
        reading.attrs.push(attribute);
      }
    }
    const readings = [...byTime].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, reading]) => reading);
    const problem = this.problem();
    this.overflowed = 0;
    return { readings, problem, state: changed.map(({ stateKey: key, latest }) => ({ key, value: latest ?? null })) };
  }

  private async *requests(connection: Connection, wanted: readonly Point[]) {
    const found: { point: Point; nodeId: string }[] = [];
    for (const point of wanted) {
      const nodeId = await connection.resolve(point.nodeId);
      if (nodeId) found.push({ point, nodeId });
      else point.problem = NO_NAMESPACE;
    }
    while (found.length > 0) {
      const part = found.splice(0, NODES_A_REQUEST);
      const nodes = part.map(({ nodeId }) => ({ nodeId, attributeId: AttributeIds.Value }));
      yield { points: part.map(({ point }) => point), nodes };
    }
  }

  private async monitor(connection: Connection): Promise<void> {
    const subscription = await connection.subscribed();
    const { every, sampleEvery: samplingInterval = every } = this.source;
    const parameters = { samplingInterval, queueSize: SERVER_QUEUE, discardOldest: true };
    const firstValue = Promise.withResolvers<void>();
    const unmonitored = this.points.filter(({ isMonitored }) => !isMonitored);
    for await (const { points, nodes } of this.requests(connection, unmonitored)) {
      const group = ClientMonitoredItemGroup.create(subscription, nodes, parameters, TimestampsToReturn.Both);
      group.on("changed", (_item, value, index) => {
        if (points[index]) this.onChange(points[index], value);
        firstValue.resolve();
      });
      await connection.call(
        () => new Promise<void>((done, fail) => group.on("initialized", done).on("err", fail).on("terminated", fail)),
      );
      points.forEach((point, index) => {
        const status = group.monitoredItems[index]?.statusCode;
        point.isMonitored = status?.isGood() ?? false;
        if (!point.isMonitored) point.problem = `${status?.name}, ${status?.description}`;
      });
      // The subscription would keep an empty group from every retry. A server may call its removal an error.
      if (!points.some(({ isMonitored }) => isMonitored))
        await connection.call(() => group.terminate().catch(() => {}));
    }
    // The present values follow within a second, and should not have to wait for the next poll.
    const isAnyNew = unmonitored.some(({ isMonitored }) => isMonitored);
    if (isAnyNew) await waitAtMost(systemClock, FIRST_VALUES_MS, firstValue.promise);
  }

  private onChange(point: Point, value: DataValue): void {
    const attribute = this.judge(point, value);
    if (!attribute) return;
    if (value.statusCode.hasOverflowBit) this.overflowed++;
    const time = timeOf(value);
    const text = stringifyJson([time, attribute]);
    const latest = time && fingerprint(text);
    // A new subscription starts with each node's present value, which is stored already unless it has changed.
    if (latest && latest === point.latest) return;
    point.latest = latest;
    const bytes = CHANGE_OVERHEAD_BYTES + text.length;
    point.changes.push({ time, attribute, bytes });
    point.changeBytes += bytes;
    while (point.changeBytes > this.mostBytesAPoint && point.changes.length > 1) {
      point.changeBytes -= point.changes.shift()?.bytes ?? 0;
      this.overflowed++;
    }
  }

  private judge(point: Point, value: DataValue): Attribute | undefined {
    const attribute = attributeOf(point.name, value);
    point.problem = typeof attribute === "string" ? attribute : undefined;
    return typeof attribute === "string" ? undefined : attribute;
  }

  private problem(): string | undefined {
    const lost =
      this.overflowed > 0 ? [`at least ${this.overflowed} changes were lost: more came than could wait`] : [];
    const own = this.points.flatMap(({ name, nodeId, problem }) =>
      problem ? [`"${name}" (${nodeId}): ${problem}`] : [],
    );
    return summarise([...lost, ...own]);
  }
}
