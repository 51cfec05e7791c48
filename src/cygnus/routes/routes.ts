// The routes of Cygnus's management API that monitoring and scripts use, in its reply shapes.
import { Hono } from "hono";
import { HTTPException } from "hono/http-exception";
import { errorText } from "../../base/errors.ts";
import { VERSION } from "../../base/version.ts";
import { noCounts, type SinkCounts } from "../../channel/ledger.ts";
import type { GatewayApi } from "../../gateway/api.ts";
import { refuse } from "../../protocols/http/request.ts";
import { logLevelOf } from "../import/log-levels.ts";
import { ruleRoutes } from "./rule-routes.ts";

const METRICS = ["/v1/admin/metrics", "/admin/metrics"];

/** The channel's counts outlive a restart and a reset, so Cygnus's are the difference from those at the last one. */
function statsRoutes({ channel, config, traffic, isSourceReady }: GatewayApi): Hono {
  const snapshot = () => new Map(Object.keys(config.sinks).map((name) => [name, { ...channel.counts(name) }]));
  let atReset = snapshot();
  const setupTime = new Date().toISOString();
  const item = (name: string, isRunning = true) => ({
    name,
    status: isRunning ? "START" : "STOP",
    setup_time: setupTime,
  });

  function stats() {
    const sinks = [...snapshot()].map(([name, now]) => {
      const since = (key: keyof SinkCounts) => Math.max(now[key] - (atReset.get(name) ?? noCounts())[key], 0);
      const [puts, persisted] = [since("accepted"), since("delivered")];
      return { name, waiting: now.queued + now.parked, puts, persisted, taken: persisted + since("dead") };
    });
    const refused = [...traffic.sources.values()].reduce(
      (sum, { received, processed }) => sum + received - processed,
      0,
    );
    return {
      sources: Object.keys(config.sources).map((name) => ({
        ...item(name, isSourceReady(name)),
        num_received_events: traffic.sources.get(name)?.received ?? 0,
        num_processed_events: traffic.sources.get(name)?.processed ?? 0,
      })),
      channels: sinks.map(({ name, waiting, puts, taken }) => ({
        ...item(name),
        num_events: waiting,
        num_puts_ok: puts,
        num_puts_failed: refused,
        num_takes_ok: taken,
        num_takes_failed: 0,
      })),
      sinks: sinks.map(({ name, taken, persisted }) => ({
        ...item(name),
        num_processed_events: taken,
        num_persisted_events: persisted,
      })),
    };
  }

  return new Hono()
    .get("/v1/stats", (context) => context.json({ success: "true", stats: stats() }))
    .put((context) => {
      atReset = snapshot();
      traffic.sources.clear();
      return context.json({ success: "true" });
    });
}

export function cygnusRoutes(gateway: GatewayApi): Hono {
  const { logSettings, config, traffic } = gateway;
  const app = new Hono();
  app.onError((error, context) => {
    const status = error instanceof HTTPException ? error.status : 500;
    return context.json({ success: "false", error: config.redact(errorText(error)) }, status);
  });

  app.get("/v1/version", (context) => context.json({ success: "true", version: `${VERSION}.cygnet` }));
  app.route("/", statsRoutes(gateway));
  app.route("/", ruleRoutes(config.rules));

  app.on("GET", METRICS, (context) => {
    const reset = context.req.query("reset") ?? "false";
    if (reset !== "true" && reset !== "false") refuse(400, '"reset" takes true or false');
    const metrics = traffic.metrics();
    if (reset === "true") traffic.resetMetrics();
    return context.json(metrics);
  });
  app.on("DELETE", METRICS, (context) => {
    traffic.resetMetrics();
    return context.body(null, 200);
  });

  // FATAL and ALL are no levels of ours, and a script that set one expects to read it back.
  let lastSet = "";
  app.get("/admin/log", (context) =>
    context.json({ level: (logLevelOf(lastSet) === logSettings.level ? lastSet : logSettings.level).toUpperCase() }),
  );
  app.put("/admin/log", (context) => {
    const name = context.req.query("level") ?? "";
    const level = logLevelOf(name);
    if (!level) return context.json({ error: '"level" takes FATAL, ERROR, WARN, INFO, DEBUG, ALL or OFF' }, 400);
    [logSettings.level, lastSet] = [level, name];
    return context.json({ success: `the log level is now ${name.toUpperCase()}` });
  });
  return app;
}
