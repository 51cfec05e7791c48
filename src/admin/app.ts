import { Hono } from "hono";
import { HTTPException } from "hono/http-exception";
import { errorText } from "../base/errors.ts";
import type { GatewayApi } from "../gateway/api.ts";
import { refuse } from "../protocols/http/request.ts";
import { channelRoutes } from "./channel-routes.ts";
import { commandRoutes } from "./command-routes.ts";
import { consoleRoutes } from "./console-routes.ts";
import { deadLetterRoutes } from "./dead-letter-routes.ts";
import { deviceRoutes } from "./device-routes.ts";
import { guard } from "./guard.ts";
import { playgroundRoutes } from "./playground.ts";
import { queryRoutes } from "./query-routes.ts";
import { samplesOf } from "./samples.ts";
import { sinkRoutes } from "./sink-routes.ts";
import { siteRoutes } from "./site-routes.ts";
import { watchRoutes } from "./watch-routes.ts";

export function createAdminApp(gateway: GatewayApi, ownToken: string, otherRoutes: Hono): Hono {
  const app = new Hono();

  // Probes carry no credentials, so these two come before the guard and tell no details.
  app.get("/healthz", (context) => context.text("ok\n"));
  app.get("/readyz", (context) =>
    gateway.isReady() ? context.text("ready\n") : context.text("not ready: see /v1/status\n", 503),
  );

  app.use((context, next) => guard(gateway.config.admin, ownToken)(context, next));
  app.route("/", watchRoutes(gateway));
  app.route("/", consoleRoutes());
  app.post("/v1/reload", async (context) => {
    if (gateway.isStopping) refuse(503, "the gateway is stopping");
    return context.json(await gateway.reload().catch((error: unknown) => refuse(400, errorText(error))));
  });
  app.post("/v1/drain", async (context) => {
    if (gateway.isStopping) refuse(503, "the gateway is stopping");
    return context.json(await gateway.drain().catch((error: unknown) => refuse(409, errorText(error))));
  });
  app.route("/v1/explain", playgroundRoutes(gateway));
  app.route("/v1/commands", commandRoutes(gateway));
  app.get("/v1/samples", async (context) => context.json({ samples: await samplesOf(gateway.config) }));
  app.route("/v1/devices", deviceRoutes(gateway));
  app.route("/v1/sinks", sinkRoutes(gateway));
  app.route("/v1/queries", queryRoutes(gateway));
  app.route("/v1/dead-letters", deadLetterRoutes(gateway));
  app.route("/v1/channel", channelRoutes(gateway));
  app.route("/", siteRoutes(gateway));
  app.route("/", otherRoutes);

  app.notFound((context) => context.json({ error: `there is no ${context.req.method} ${context.req.path}` }, 404));
  app.onError((error, context) => {
    const status = error instanceof HTTPException ? error.status : 500;
    return context.json({ error: gateway.config.redact(errorText(error)) }, status);
  });
  return app;
}
