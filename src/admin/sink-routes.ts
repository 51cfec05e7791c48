import { type Context, Hono } from "hono";
import type { GatewayApi } from "../gateway/api.ts";
import { exactJson, knownName, readQuery } from "../protocols/http/request.ts";
import { browse, browseQuery } from "./browse.ts";

export function sinkRoutes(gateway: GatewayApi): Hono {
  async function setPaused(context: Context, name: string, paused: boolean): Promise<Response> {
    const { channel, config } = gateway;
    const sink = knownName("sink", name, Object.keys(config.sinks));
    await gateway.sinks.setPaused(sink, paused);
    const { queued, parked } = channel.counts(sink);
    return context.json({ sink, paused, queued, parked });
  }

  return new Hono()
    .get("/:sink/events", async (context) => {
      const sink = knownName("sink", context.req.param("sink"), gateway.sinks.names());
      return exactJson(context, await browse(gateway, sink, readQuery(context, browseQuery)));
    })
    .post("/:sink/pause", (context) => setPaused(context, context.req.param("sink"), true))
    .post("/:sink/resume", (context) => setPaused(context, context.req.param("sink"), false));
}
