import { resolve } from "node:path";
import { Hono } from "hono";
import * as v from "valibot";
import { errorText } from "../base/errors.ts";
import { described, text } from "../base/options.ts";
import type { Channel } from "../channel/channel.ts";
import { overflowOf } from "../channel/dropping.ts";
import type { VerifyStep } from "../channel/verifying.ts";
import type { GatewayApi } from "../gateway/api.ts";
import { count, knownName, readQuery, refuse } from "../protocols/http/request.ts";

const MOST_PROBLEMS = 100;

export const backupQuery = { path: described("A new file on the gateway's machine.", text) };
export const moveQuery = { from: described("The sink's old name.", text), to: described("Its new name.", text) };
export const forgetQuery = { sink: described("A sink that left the configuration.", text) };
export const seenQuery = {
  sink: described("The sink whose events were dropped.", text),
  events: described("How many were seen. Unset, all so far.", v.optional(count)),
};
export const skipQuery = {
  sink: described("The sink.", text),
  eventId: described("An event that waits for it.", text),
};

async function verify({ store }: Channel) {
  const total = { segments: 0, events: 0, problems: [] as string[] };
  for (let after: number | undefined = 0; after !== undefined; ) {
    const step: VerifyStep = await store.verifyStep(after);
    total.segments += step.segments;
    total.events += step.events;
    total.problems = [...total.problems, ...step.problems].slice(0, MOST_PROBLEMS);
    after = step.nextAfter;
  }
  return { ok: total.problems.length === 0, ...total };
}

export type Verification = Awaited<ReturnType<typeof verify>>;

const conflict = (error: unknown) => refuse(409, errorText(error));

export function channelRoutes(gateway: GatewayApi): Hono {
  const { channel, sinks } = gateway;
  const isConfigured = (sink: string) => Object.hasOwn(gateway.config.sinks, sink);

  async function removedSink(sink: string): Promise<string> {
    await sinks.gone(sink);
    if (isConfigured(sink)) refuse(409, `sink "${sink}" is still in use: take it out of the configuration first`);
    return knownName("sink", sink, sinks.names());
  }

  return new Hono()
    .post("/verify", async (context) => context.json(await verify(channel)))
    .post("/backup", async (context) => {
      const path = resolve(gateway.config.baseFolder, readQuery(context, backupQuery).path);
      return context.json({ path, bytes: await gateway.backUpChannel(path).catch(conflict) });
    })
    .post("/move", async (context) => {
      const { from, to } = readQuery(context, moveQuery);
      await removedSink(from);
      if (!isConfigured(to)) refuse(404, `there is no sink "${to}" in the configuration`);
      const { queued, parked, dead } = await sinks
        .betweenBatches(to, () => channel.store.move(from, to))
        .catch(conflict);
      return context.json({ queued, parked, dead });
    })
    .post("/forget", async (context) => {
      const sink = await removedSink(readQuery(context, forgetQuery).sink);
      const { queued, parked, dead } = channel.counts(sink);
      while (!(await channel.store.forgetStep(sink)));
      await sinks.setPaused(sink, false);
      gateway.log.warn(`forgot sink "${sink}", and with it ${queued + parked} events and ${dead} dead letters`);
      return context.json({ queued, parked, dead });
    })
    .post("/seen", async (context) => {
      const query = readQuery(context, seenQuery);
      const sink = knownName("sink", query.sink, sinks.names());
      const seen = Math.min(query.events ?? Number.POSITIVE_INFINITY, overflowOf(channel.ledger, sink));
      await channel.store.noteSeen(sink, seen);
      return context.json({ seen });
    })
    .post("/skip", async (context) => {
      const { sink, eventId } = readQuery(context, skipQuery);
      const result = await sinks.betweenBatches(knownName("sink", sink, sinks.names()), () =>
        channel.store.skip(sink, eventId),
      );
      if (result === "notFound") refuse(404, `no event "${eventId}" is waiting for sink "${sink}"`);
      if (result === "noRoom") refuse(409, "there is no room for another dead letter: replay or purge some first");
      return context.json({ skipped: eventId });
    });
}
