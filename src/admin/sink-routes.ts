import { type Context, Hono } from "hono";
import { storePause } from "../delivery/pauses.ts";
import type { Gateway } from "../gateway/gateway.ts";
import { browse, browseQuery } from "./browse.ts";
import { exactJson, knownName, knownSink, readQuery } from "./request.ts";

export function sinkRoutes(gateway: Gateway): Hono {
  async function setPaused(context: Context, name: string, paused: boolean): Promise<Response> {
    const { channel, config } = gateway.core;
    const sink = knownName("sink", name, Object.keys(config.sinks));
    await storePause(channel, sink, paused);
    await gateway.runners.get(sink)?.setPaused(paused);
    const { queued, parked } = channel.counts(sink);
    return context.json({ sink, paused, queued, parked });
  }

  return new Hono()
    .get("/:sink/events", async (context) => {
      const sink = knownSink(gateway, context.req.param("sink"));
      return exactJson(context, await browse(gateway, sink, readQuery(context, browseQuery)));
    })
    .post("/:sink/pause", (context) => setPaused(context, context.req.param("sink"), true))
    .post("/:sink/resume", (context) => setPaused(context, context.req.param("sink"), false));
}
