// The messages of the link between a site and its hub. Each is one binary WebSocket message, whose first byte is its
// kind. Both ends pass over the kinds, and the members of a note, that they don't know.
import { createHash } from "node:crypto";
import { deflateRawSync, inflateRawSync } from "node:zlib";
import * as v from "valibot";
import { errorText } from "../../base/errors.ts";
import { id } from "./dictionary.ts";
import { Malformed } from "./packing.ts";

/** The WebSocket subprotocols, newest first. A site offers all that it speaks, and none is ever taken away. */
export const VERSIONS = ["cygnet.1"];

/** Of the site's request. */
export const HEADERS = {
  gatewayId: "cygnet-gateway",
  keepaliveMs: "cygnet-keepalive",
  /** Set where the site only tries its credentials, which must not end its running link. */
  isTrial: "cygnet-trial",
  /** Of the hub's refusal. */
  reason: "cygnet-reason",
} as const;

export const KINDS = {
  /** Compressed JSON, either way. */
  note: 0,
  /** From the site, and sent back by the hub. */
  ping: 1,
  /** The start of a batch that is too large for one message. */
  piece: 2,
  /** From the hub: a count of the pieces and batches that it has dealt with since its last confirmation. */
  confirm: 3,
  /** A batch, or the end of one. The kind is this plus the batch's flags. */
  batch: 16,
} as const;

/** The flags of a batch: more of a backlog follows it, and it left ahead of older events. */
export const [HAS_BACKLOG, HAS_OVERTAKEN, ALL_FLAGS] = [1, 2, 15];

export const MOST_SITE_MESSAGE_BYTES = 65_536;
export const MOST_RULES_BYTES = 1_000_000;
/** A note from the hub may hold a rules file, or a command in base64. */
export const MOST_HUB_NOTE_BYTES = 8_000_000;
export const MOST_REPORTED = 20;
export const LONGEST_REPORTED_TEXT = 500;

const count = v.pipe(v.number(), v.safeInteger(), v.minValue(0));
const line = v.pipe(
  v.string(),
  v.transform((text) => text.slice(0, LONGEST_REPORTED_TEXT)),
);
const lines = v.pipe(
  v.array(line),
  v.transform((list) => list.slice(0, MOST_REPORTED)),
);

const siteReport = v.object({
  version: line,
  /** What waits for this hub. */
  queued: count,
  oldestSeconds: v.nullable(count),
  secondsUntilFull: v.nullable(count),
  monthBytes: v.nullable(count),
  troubles: lines,
  alarms: lines,
  /** Whether its `rules` have an entry from this hub. */
  takesRules: v.boolean(),
  /** Of the hub's file that is in force, and of a later one that the site refused. */
  rulesHash: v.nullable(line),
  refusedRulesHash: v.nullable(line),
  rulesProblem: v.nullable(line),
});
export type SiteReport = v.InferOutput<typeof siteReport>;

const outcome = v.object({
  id: v.string(),
  state: v.picklist(["queued", "delivered", "expired", "refused", "unknown"]),
  reason: v.optional(line),
});

const siteNote = v.object({
  /** The members that differ from the last report on this connection. */
  report: v.optional(v.partial(siteReport)),
  /** Asks for a stream's mark. */
  askMark: v.optional(id),
  outcomes: v.optional(v.array(outcome)),
});
export type SiteNote = v.InferOutput<typeof siteNote>;

const hubNote = v.object({
  /** The hub's first word. */
  welcome: v.optional(v.object({ site: v.string(), dictionaryBytes: count })),
  /** Only from a hub whose own clock is set. */
  timeMs: v.optional(count),
  /** The highest position that the hub has stored of some streams. */
  marks: v.optional(v.array(v.tuple([id, count]))),
  /** Why the hub has confirmed nothing for a while. */
  waitsFor: v.optional(line),
  /** Why the hub will never take the oldest batch that it has not confirmed. It then ends the connection. */
  rejected: v.optional(line),
  /** Why it ends the connection otherwise. */
  farewell: v.optional(line),
  rules: v.optional(v.string()),
  /** The ids of commands that went out on an earlier connection. */
  askOutcomes: v.optional(v.array(v.string())),
  /** `expiresAtMs` counts from the start of the connection, so that neither wall clock matters. */
  command: v.optional(v.object({ id: v.string(), topic: v.string(), base64: v.string(), expiresAtMs: count })),
});
export type HubNote = v.InferOutput<typeof hubNote>;

/** Tells the versions of a rules file apart. */
export const rulesHashOf = (text: string) => createHash("sha256").update(text).digest("hex").slice(0, 16);

export const messageOf = (kind: number, body: Uint8Array = Buffer.alloc(0)) => Buffer.concat([Buffer.of(kind), body]);

export const noteMessage = (note: SiteNote | HubNote) => messageOf(KINDS.note, deflateRawSync(JSON.stringify(note)));

function readNote<Schema extends v.GenericSchema>(schema: Schema, body: Buffer, maxOutputLength: number) {
  try {
    return v.parse(schema, JSON.parse(inflateRawSync(body, { maxOutputLength }).toString()), { abortEarly: true });
  } catch (error) {
    throw new Malformed(`a note cannot be read: ${errorText(error).slice(0, 200)}`);
  }
}

export const readSiteNote = (body: Buffer) => readNote(siteNote, body, 2 * MOST_SITE_MESSAGE_BYTES);
export const readHubNote = (body: Buffer) => readNote(hubNote, body, MOST_HUB_NOTE_BYTES);
