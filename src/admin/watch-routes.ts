// The routes that show what goes on, and change nothing.
import { Hono } from "hono";
import * as v from "valibot";
import { Mutex } from "../base/mutex.ts";
import { described, text } from "../base/options.ts";
import type { GatewayApi } from "../gateway/api.ts";
import { SAMPLE_SECONDS, type Sample, waitingIn } from "../gateway/watching/history.ts";
import { count, exactJson, type Query, readQuery, refuse } from "../protocols/http/request.ts";
import { METRICS_TYPE, metricsOf } from "./metrics.ts";
import { tap, tapQuery } from "./tap.ts";
import { trace, traceQuery } from "./trace/trace.ts";

export const devicesQuery = {
  search: described("Part of the id or the type, in any letter case.", v.optional(text)),
  order: described("By id, or by when each was last seen.", v.optional(v.picklist(["id", "newest", "stalest"]), "id")),
  limit: described("The most devices listed.", v.optional(count, "200")),
};

const naturalOrder = new Intl.Collator("en", { numeric: true }).compare;

function devicesOf({ activity }: GatewayApi, { search = "", order, limit }: Query<typeof devicesQuery>) {
  const { devices } = activity;
  const wanted = search.toLowerCase();
  const found = devices.list().filter((each) => `${each.entityId}\n${each.entityType}`.toLowerCase().includes(wanted));
  if (order === "stalest") found.reverse();
  if (order === "id")
    found.sort((a, b) => naturalOrder(a.entityId, b.entityId) || naturalOrder(a.entityType, b.entityType));
  const listed = found.slice(0, limit).map(({ names, values, order: _, ...device }) => ({
    ...device,
    values: Object.fromEntries(names.map((name, index) => [name, values[index]])),
  }));
  return { devices: listed, total: found.length, partial: devices.isPartial };
}

function historyOf(gateway: GatewayApi) {
  const samples = gateway.history.samples();
  const rates = (figure: (sample: Sample) => number) =>
    samples
      .slice(1)
      .map((sample, index) => Math.max(0, figure(sample) - figure(samples[index] ?? sample)) / SAMPLE_SECONDS);
  const sinks = gateway.sinks.names().map((sink) => {
    const deliveredPerSecond = rates((sample) => sample.sinks.get(sink)?.delivered ?? 0);
    return [sink, { deliveredPerSecond, waiting: samples.slice(1).map((sample) => waitingIn(sample, sink)) }] as const;
  });
  const acceptedPerSecond = rates((sample) => sample.accepted);
  return { stepSeconds: SAMPLE_SECONDS, acceptedPerSecond, sinks: Object.fromEntries(sinks) };
}

export type DevicesView = ReturnType<typeof devicesOf>;
export type HistoryView = ReturnType<typeof historyOf>;

export function watchRoutes(gateway: GatewayApi): Hono {
  // One search at a time leaves the channel's thread to intake and delivery.
  const searches = new Mutex();
  return new Hono()
    .get("/metrics", async (context) =>
      context.body(metricsOf(await gateway.status(), await gateway.fleets.list()), 200, {
        "content-type": METRICS_TYPE,
      }),
    )
    .get("/v1/status", async (context) => context.json(await gateway.status()))
    .get("/v1/history", (context) => context.json(historyOf(gateway)))
    .get("/v1/devices", (context) => exactJson(context, devicesOf(gateway, readQuery(context, devicesQuery))))
    .get("/v1/tap", async (context) => {
      if (!gateway.isRunning) refuse(503, "the gateway is not running");
      return exactJson(context, await tap(gateway, readQuery(context, tapQuery)));
    })
    .get("/v1/trace", async (context) => {
      const query = readQuery(context, traceQuery);
      return exactJson(context, await searches.run(() => trace(gateway, query)));
    });
}
