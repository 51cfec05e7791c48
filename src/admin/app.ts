import { Hono } from "hono";
import { HTTPException } from "hono/http-exception";
import { cygnusRoutes } from "../cygnus/admin-routes.ts";
import { errorText } from "../errors.ts";
import type { Gateway } from "../gateway.ts";
import { channelRoutes } from "./channel-routes.ts";
import { deadLetterRoutes } from "./dead-letter-routes.ts";
import { guard } from "./guard.ts";
import { isReady, statusOf } from "./status.ts";

export function createAdminApp(gateway: Gateway): Hono {
  const { config } = gateway.core;
  const app = new Hono();

  // Probes carry no credentials, so these two come before the guard and tell no details.
  app.get("/healthz", (context) => context.text("ok\n"));
  app.get("/readyz", (context) =>
    isReady(gateway) ? context.text("ready\n") : context.text("not ready: see /v1/status\n", 503),
  );

  app.use(guard(config.admin));
  app.get("/v1/status", (context) => context.json(statusOf(gateway)));
  app.route("/v1/dead-letters", deadLetterRoutes(gateway));
  app.route("/v1/channel", channelRoutes(gateway));
  app.route("/", cygnusRoutes(gateway));

  app.notFound((context) => context.json({ error: `there is no ${context.req.method} ${context.req.path}` }, 404));
  app.onError((error, context) => {
    const status = error instanceof HTTPException ? error.status : 500;
    return context.json({ error: config.redact(errorText(error)) }, status);
  });
  return app;
}
