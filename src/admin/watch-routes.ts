// The routes that show what goes on, and change nothing.
import { Hono } from "hono";
import { Mutex } from "../base/mutex.ts";
import type { GatewayApi } from "../gateway/api.ts";
import { SAMPLE_SECONDS, type Sample, waitingIn } from "../gateway/watching/history.ts";
import { exactJson, readQuery, refuse } from "../protocols/http/request.ts";
import { METRICS_TYPE, metricsOf } from "./metrics.ts";
import { tap, tapQuery } from "./tap.ts";
import { trace, traceQuery } from "./trace/trace.ts";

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
    .get("/v1/tap", async (context) => {
      if (!gateway.isRunning) refuse(503, "the gateway is not running");
      return exactJson(context, await tap(gateway, readQuery(context, tapQuery)));
    })
    .get("/v1/trace", async (context) => {
      const query = readQuery(context, traceQuery);
      return exactJson(context, await searches.run(() => trace(gateway, query)));
    });
}
