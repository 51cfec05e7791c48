import { isUtf8 } from "node:buffer";
import { type Context, Hono } from "hono";
import * as v from "valibot";
import type { Letter, LetterFilter } from "../channel/dead-letters.ts";
import { duration, text } from "../config/options.ts";
import { publicEvent, stringifyJson } from "../event/json.ts";
import { instantFromMs } from "../event/time.ts";
import type { Gateway } from "../gateway.ts";
import { eventOf, letterPages, purgeLetters, replayLetters } from "../intake/replay.ts";
import { Turns } from "../runtime/turns.ts";
import { readQuery, refuse } from "./request.ts";

const count = v.pipe(v.string(), v.regex(/^\d{1,15}$/, "a whole number"), v.transform(Number));

const filterEntries = {
  id: v.optional(count),
  sink: v.optional(text),
  source: v.optional(text),
  reason: v.optional(text),
  olderThan: v.optional(duration),
  newerThan: v.optional(duration),
};

type FilterQuery = v.InferOutput<v.ObjectSchema<typeof filterEntries, undefined>>;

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

export function knownSink({ core }: Gateway, sink: string): string {
  const known = new Set([...Object.keys(core.config.sinks), ...core.channel.ledger.sinks.keys()]);
  return known.has(sink) ? sink : refuse(404, `there is no sink "${sink}": the sinks are ${[...known].join(", ")}`);
}

export function deadLetterRoutes(gateway: Gateway): Hono {
  const { channel, committer, intakes, config } = gateway.core;
  // Two replays of one letter would deliver it twice.
  const turns = new Turns();

  function filterOf({ olderThan, newerThan, id, sink, source, reason }: FilterQuery): LetterFilter {
    const ago = (ms: number | undefined) => (ms === undefined ? undefined : Date.now() - ms);
    return {
      id,
      sink: sink && knownSink(gateway, sink),
      source,
      reason,
      beforeMs: ago(olderThan),
      sinceMs: ago(newerThan),
    };
  }

  async function list(context: Context): Promise<Response> {
    const query = readQuery(context, { ...filterEntries, after: v.optional(count), limit: v.optional(count) });
    const limit = Math.min(query.limit || MOST_LISTED, MOST_LISTED);
    const items: string[] = [];
    let bytes = 0;
    const page = (nextAfter: number | null) =>
      context.body(`{"letters":[${items}],"nextAfter":${nextAfter}}`, 200, { "content-type": "application/json" });
    for await (const letters of letterPages(channel, filterOf(query), query.after)) {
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
    .post("/replay", async (context) => {
      const filter = filterOf(readQuery(context, filterEntries));
      const parts = { channel, committer, intakes, sinks: Object.keys(config.sinks), redact: config.redact };
      return context.json(await turns.take(() => replayLetters(parts, filter)));
    })
    .post("/purge", async (context) => {
      const filter = filterOf(readQuery(context, filterEntries));
      return context.json({ purged: await turns.take(() => purgeLetters(channel, filter)) });
    });
}
