// The devices that the gateway has seen, with their last values, and their past from a local store.
import { Hono } from "hono";
import * as v from "valibot";
import { systemClock } from "../base/clock.ts";
import { errorText } from "../base/errors.ts";
import { described, duration, text } from "../base/options.ts";
import { openQueries } from "../config/queries.ts";
import { isLocalSink, sinkDescriptor } from "../config/sinks.ts";
import { queryOptions } from "../contracts/query/options.ts";
import { identityOf, type ValueObject } from "../event/event.ts";
import { instantFromMs } from "../event/time.ts";
import type { GatewayApi } from "../gateway/api.ts";
import { type Device, isSilent } from "../gateway/watching/devices.ts";
import { count, exactJson, type Query, readQuery, refuse } from "../protocols/http/request.ts";

const MOST_POINTS = 5000;

export const devicesQuery = {
  search: described("Part of the id, the type or the site, in any letter case.", v.optional(text)),
  order: described("By id, or by when each was last seen.", v.optional(v.picklist(["id", "newest", "stalest"]), "id")),
  silent: described("With `true`, only those that have fallen silent.", v.optional(v.picklist(["true"], '"true"'))),
  offset: described("How many to pass over.", v.optional(count, "0")),
  limit: described("The most devices listed.", v.optional(count, "200")),
};

export const deviceQuery = {
  entityId: described("Its id.", text),
  entityType: described("Its type.", text),
  service: described("Its service.", v.optional(text, "default")),
  servicePath: described("Its service path.", v.optional(text, "/")),
  origin: described("At a hub, its site.", v.optional(text)),
};

export const deviceHistoryQuery = { ...deviceQuery, last: described("How far back.", v.optional(duration, "1d")) };

const naturalOrder = new Intl.Collator("en", { numeric: true }).compare;
const ORDERS: Record<Query<typeof devicesQuery>["order"], (a: Device, b: Device) => number> = {
  id: (a, b) => naturalOrder(a.entityId, b.entityId) || naturalOrder(a.entityType, b.entityType),
  newest: (a, b) => b.lastSeenMs - a.lastSeenMs,
  stalest: (a, b) => a.lastSeenMs - b.lastSeenMs,
};

function publicDevice(device: Device, nowMs: number) {
  const { origin, events, names, values, timesMs } = device;
  return {
    ...identityOf(device),
    origin,
    lastSeen: instantFromMs(device.lastSeenMs),
    silent: isSilent(device, nowMs),
    events,
    values: Object.fromEntries(names.map((name, index) => [name, values[index]])),
    measuredAt: Object.fromEntries(names.map((name, index) => [name, instantFromMs(timesMs[index] ?? 0)])),
  };
}

function devicesOf(
  { activity }: GatewayApi,
  { search = "", order, silent, offset, limit }: Query<typeof devicesQuery>,
) {
  const [wanted, nowMs] = [search.trim().toLowerCase(), systemClock.wallMs()];
  const matches = ({ entityId, entityType, origin = "" }: Device) =>
    `${entityId}\n${entityType}\n${origin}`.toLowerCase().includes(wanted);
  const matching = wanted ? activity.devices.list().filter(matches) : activity.devices.list();
  const quiet = matching.filter((device) => isSilent(device, nowMs));
  const found = (silent ? quiet : matching).sort(ORDERS[order]);
  const devices = found.slice(offset, offset + limit).map((device) => publicDevice(device, nowMs));
  return { devices, total: found.length, silent: quiet.length, partial: activity.devices.isPartial };
}

function deviceOf({ activity }: GatewayApi, query: Query<typeof deviceQuery>): Device {
  return (
    activity.devices.find(query, query.origin) ??
    refuse(404, `no ${query.entityType} "${query.entityId}" has been seen`)
  );
}

/** Each numeric attribute's points as `[ms, value]`, from rows in either of cygnet's own layouts. */
function seriesOf({ names }: Device, rows: ValueObject[]) {
  const series = new Map<string, [number, number][]>();
  const known = new Set(names.map((name) => name.toLowerCase().replace(/\W/g, "_")));
  for (const row of rows.toReversed()) {
    const cells =
      typeof row.name === "string" && "value_number" in row
        ? [[row.name, row.value_number] as const]
        : Object.entries(row);
    for (const [name, value] of cells) {
      if (typeof value !== "number" || !(names.includes(name) || known.has(name))) continue;
      if (!series.has(name)) series.set(name, []);
      series.get(name)?.push([Date.parse(String(row.time)), value]);
    }
  }
  return Object.fromEntries(series);
}

/** A store behind a metered link is never asked for this. */
async function historyOf(gateway: GatewayApi, device: Device, lastMs: number, signal: AbortSignal) {
  const { config, log } = gateway;
  const now = instantFromMs(systemClock.wallMs());
  const event = { ...identityOf(device), attrs: [], eventId: "", gateway: "", sequence: 0, time: now, receivedAt: now };
  const from = instantFromMs(Math.max(0, systemClock.wallMs() - lastMs));
  const where = {
    entity_id: { eq: "{id}" },
    entity_type: { eq: "{type}" },
    time: { gte: "{from}" },
    ...(device.origin && { gateway: { eq: "{origin}" } }),
  };
  const parameters = {
    id: device.entityId,
    type: device.entityType,
    from,
    ...(device.origin && { origin: device.origin }),
  };
  let problem: string | undefined;
  for (const [sink, instance] of gateway.sinks.instances()) {
    const options = config.sinks[sink];
    if (!options || !isLocalSink(options) || !sinkDescriptor(options).queries) continue;
    const query = {
      sink,
      from: instance.destination(event).names.table,
      where,
      orderBy: [{ time: "desc" }],
      limit: MOST_POINTS,
    };
    const queries = await openQueries({ ...config, queries: { past: v.parse(queryOptions, query) } }, log);
    try {
      const rows = await queries.run("past", parameters, signal);
      return { sink, from, series: seriesOf(device, rows), partial: rows.length === MOST_POINTS };
    } catch (error) {
      problem ??= `sink "${sink}": ${errorText(error)}`;
    } finally {
      await queries.close();
    }
  }
  return { series: {}, problem };
}

export type DeviceView = ReturnType<typeof publicDevice>;
export type DevicesView = ReturnType<typeof devicesOf>;
export type DeviceHistoryView = Awaited<ReturnType<typeof historyOf>>;

export function deviceRoutes(gateway: GatewayApi): Hono {
  return new Hono()
    .get("/", (context) => exactJson(context, devicesOf(gateway, readQuery(context, devicesQuery))))
    .get("/one", (context) =>
      exactJson(context, publicDevice(deviceOf(gateway, readQuery(context, deviceQuery)), systemClock.wallMs())),
    )
    .get("/history", async (context) => {
      const query = readQuery(context, deviceHistoryQuery);
      return context.json(await historyOf(gateway, deviceOf(gateway, query), query.last, context.req.raw.signal));
    });
}
