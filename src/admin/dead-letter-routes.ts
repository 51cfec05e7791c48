import { isUtf8 } from "node:buffer";
import { type Context, Hono } from "hono";
import * as v from "valibot";
import { systemClock } from "../base/clock.ts";
import { Mutex } from "../base/mutex.ts";
import { described, duration, text } from "../base/options.ts";
import type { Letter, LetterFilter } from "../channel/dead-letters.ts";
import { publicEvent, stringifyJson } from "../event/json.ts";
import { instantFromMs } from "../event/time.ts";
import type { GatewayApi } from "../gateway/api.ts";
import { eventOf, letterPages, purgeLetters } from "../intake/replay.ts";
import { count, knownName, type Query, readQuery, refuse } from "../protocols/http/request.ts";
import { followReplay } from "./replay-outcome.ts";

export const letterFilterQuery = {
  id: described("One letter's id.", v.optional(count)),
  sink: described("The sink that rejected the event.", v.optional(text)),
  source: described("The source that could not read the message.", v.optional(text)),
  reason: described("Part of the reason, in any letter case.", v.optional(text)),
  search: described(
    "Part of the reason, sink, source, topic, path, or the event's id, entity or type.",
    v.optional(text),
  ),
  through: described("The highest id, such as `through` of a count.", v.optional(count)),
  olderThan: described("A duration such as `7d`.", v.optional(duration)),
  newerThan: described("A duration such as `1h`.", v.optional(duration)),
};

export const letterReplayQuery = {
  ...letterFilterQuery,
  wait: described("How long to wait, up to 30s, for what the stores say to rejected events.", v.optional(duration)),
  rules: described(
    "With `true`, rejected events go through today's rules.",
    v.optional(v.picklist(["true", "false"], "true or false")),
  ),
  from: described(
    "With `rules`, the source that the events came from, where the rules depend on it.",
    v.optional(text),
  ),
};

export const letterListQuery = {
  ...letterFilterQuery,
  after: described("`nextAfter` of the last page.", v.optional(count)),
  limit: described("The most letters on the page, up to 1000.", v.optional(count)),
};

type FilterQuery = Query<typeof letterFilterQuery>;

const LONGEST_WAIT_MS = 30_000;
const MOST_LISTED = 1000;
const MOST_LISTED_BYTES = 4_000_000;

function publicLetter(letter: Letter) {
  const base = { id: letter.id, time: instantFromMs(letter.timeMs), reason: letter.reason };
  if ("sink" in letter) return { ...base, sink: letter.sink, event: publicEvent(eventOf(letter)) };
  const { kind, address, body, ...details } = letter.message;
  const bytes = Buffer.from(body);
  const content = isUtf8(bytes) ? { body: bytes.toString() } : { bodyBase64: bytes.toString("base64") };
  const message = { [kind]: address, ...details, ...content, cut: letter.isCut || undefined };
  return { ...base, source: letter.source, message };
}

export type PublicLetter = ReturnType<typeof publicLetter>;

export function deadLetterRoutes(gateway: GatewayApi): Hono {
  // Two replays of one letter would deliver it twice.
  const mutex = new Mutex();

  function filterOf({ olderThan, newerThan, id, sink, source, reason, search, through }: FilterQuery): LetterFilter {
    const ago = (ms: number | undefined) => (ms === undefined ? undefined : systemClock.wallMs() - ms);
    return {
      id,
      sink: sink && knownName("sink", sink, gateway.sinks.names()),
      source,
      reason,
      search,
      through,
      beforeMs: ago(olderThan),
      sinceMs: ago(newerThan),
    };
  }

  async function list(context: Context): Promise<Response> {
    const query = readQuery(context, letterListQuery);
    const limit = Math.min(query.limit || MOST_LISTED, MOST_LISTED);
    const items: string[] = [];
    let bytes = 0;
    const page = (nextAfter: number | null) =>
      context.body(`{"letters":[${items}],"nextAfter":${nextAfter}}`, 200, { "content-type": "application/json" });
    for await (const letters of letterPages(gateway.channel, filterOf(query), query.after)) {
      for (const letter of letters) {
        const item = stringifyJson(publicLetter(letter));
        bytes += item.length;
        if (items.push(item) >= limit || bytes >= MOST_LISTED_BYTES) return page(letter.id);
      }
    }
    return page(null);
  }

  return new Hono()
    .get("/", list)
    .get("/count", async (context) => {
      const through = gateway.channel.ledger.nextLetter - 1;
      const filter = filterOf(readQuery(context, letterFilterQuery));
      let found = 0;
      for await (const letters of letterPages(gateway.channel, filter)) found += letters.length;
      return context.json({ count: found, through });
    })
    .post("/replay", async (context) => {
      const query = readQuery(context, letterReplayQuery);
      const filter = filterOf(query);
      const throughRules = query.rules === "true";
      if (query.from && !throughRules) refuse(400, '"from" is for the rules, so it needs "rules" too');
      const from = query.from && knownName("source", query.from, Object.keys(gateway.config.sources));
      const { wait } = query;
      const [result, follow] = await mutex.run(async () => {
        const follow = wait === undefined ? undefined : await followReplay(gateway.channel, filter);
        return [await gateway.replayLetters(filter, { throughRules, from }), follow] as const;
      });
      return context.json({ ...result, outcome: await follow?.(Math.min(wait ?? 0, LONGEST_WAIT_MS)) });
    })
    .post("/purge", async (context) => {
      const filter = filterOf(readQuery(context, letterFilterQuery));
      return context.json({ purged: await mutex.run(() => purgeLetters(gateway.channel, filter)) });
    });
}
