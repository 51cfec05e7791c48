import { BoundedCache } from "../../base/cache.ts";
import type { Outcome, Sink, SinkContext, SubBatch } from "../../contracts/sink.ts";
import { eachOutcome } from "../../contracts/verdicts.ts";
import type { Event } from "../../event/event.ts";
import { below, LoggedInClient } from "../../protocols/http/auth.ts";
import { type HttpRequest, replyObject } from "../../protocols/http/client.ts";
import { packed } from "../../protocols/http/packing.ts";
import { AwsClient } from "../aws/client.ts";
import { chunksOf, Halt, type Piece, sendChunks, writeInTurn } from "../chunks.ts";
import { unreachable, verdictOf } from "../http-verdict.ts";
import { joined, type Text } from "../text.ts";
import { BULK_PATH, bulkItem, bulkOutcome, isOverFieldLimit } from "./bulk.ts";
import { cygnusLayout } from "./cygnus/layout.ts";
import { ownLayout, type SearchDocument } from "./layout.ts";
import { DEFAULT_INDEX, type OpensearchSinkOptions } from "./options.ts";

interface Item extends Piece {
  readonly event: Event;
  readonly document: SearchDocument;
}

/** The small instances of Amazon's service take 10 MB. */
const LIMITS = { count: 10_000, bytes: 5_000_000 };
const MOST_REPLY_BYTES = 32_000_000;
/** An index that is deleted comes back with the server's own mapping unless it is created again in time. */
const CREATED_FOR_MS = 60_000;
/** The name is taken by an index or an alias, or is that of a data stream. */
const NO_NEED = /already.exists|data.stream/;

function clientOf(options: OpensearchSinkOptions, baseFolder: string) {
  const { aws, apiKey, headers, tls } = options;
  if (aws) return new AwsClient("es", { ...aws, headers, tls }, baseFolder);
  return new LoggedInClient(
    { ...options, headers: { ...(apiKey && { authorization: `ApiKey ${apiKey}` }), ...headers } },
    baseFolder,
  );
}

export function createOpensearchSink(options: OpensearchSinkOptions, { baseFolder, log }: SinkContext): Sink {
  const layout = options.cygnus ? cygnusLayout(options.cygnus) : ownLayout(options.index ?? DEFAULT_INDEX);
  const client = clientOf(options, baseFolder);
  const createdUntilMs = new BoundedCache<number>(2_000_000, 100);

  const send = (method: string, path: string, content: Partial<HttpRequest>, signal: AbortSignal) =>
    client.send({ method, url: below(options.url, path), ...content }, signal).catch(unreachable(options.url));

  /** Throws unless the bulk request can go ahead, since that would create the index with the server's own mapping. */
  async function createIndex(index: string, body: string, signal: AbortSignal): Promise<void> {
    if ((createdUntilMs.get(index) ?? 0) > performance.now()) return;
    const path = `/${encodeURIComponent(index)}`;
    if ((await send("HEAD", path, {}, signal)).status !== 200) {
      const reply = await send("PUT", path, await packed(body, "application/json", false), signal);
      const verdict = verdictOf(reply);
      const isBlocked = reply.status === 403 && reply.text.includes("cluster_block_exception");
      // An account that may not create the index has to rely on a template.
      const goesAhead = verdict.kind === "written" || NO_NEED.test(reply.text) || (reply.status === 403 && !isBlocked);
      if (isBlocked) throw new Halt({ kind: "failed", reason: `cannot create the index: ${reply.text.slice(0, 300)}` });
      if (!goesAhead) throw new Halt(verdict.kind === "rejected" ? { ...verdict, kind: "failed" } : verdict);
    }
    createdUntilMs.set(index, performance.now() + CREATED_FOR_MS);
  }

  async function bulk(lines: Text[], signal: AbortSignal): Promise<Outcome> {
    const content = await packed(joined(lines), "application/x-ndjson", options.gzip);
    return bulkOutcome(
      await send("POST", BULK_PATH, { ...content, maxReplyBytes: MOST_REPLY_BYTES }, signal),
      lines.length,
    );
  }

  /** An index that has all the fields it may have still takes an event whose values are in `extra`. */
  async function writeChunk(items: Item[], signal: AbortSignal): Promise<Outcome> {
    const outcome = await bulk(
      items.map(({ json }) => json),
      signal,
    );
    const { unmappedSource } = layout;
    if (outcome.kind !== "each" || !unmappedSource) return outcome;
    const crowded = items.filter((_item, at) => isOverFieldLimit(outcome.verdicts[at]));
    if (crowded.length === 0) return outcome;
    log.warnRarely(
      "fields",
      `the index "${items[0]?.document.index}" takes no more fields, so some events' values are only in "extra"`,
    );
    const second = await bulk(
      crowded.map(({ event, document }) => bulkItem({ ...document, source: unmappedSource(event) })),
      signal,
    );
    if (second.kind !== "each") return second;
    const answers = second.verdicts.values();
    return {
      kind: "each",
      verdicts: outcome.verdicts.map((first) => (isOverFieldLimit(first) && answers.next().value) || first),
    };
  }

  async function write(
    { destination, events }: SubBatch,
    signal: AbortSignal,
    isLate: () => boolean,
  ): Promise<Outcome> {
    if (layout.newIndex) await createIndex(String(destination.names.index), layout.newIndex, signal);
    const items = events.flatMap((event, eventIndex) =>
      layout
        .documentsOf(event, destination)
        .map((document) => ({ eventIndex, event, document, json: bulkItem(document) })),
    );
    const { verdicts } = await sendChunks(
      events.length,
      chunksOf(items, LIMITS),
      (chunk) => writeChunk(chunk, signal),
      isLate,
    );
    const mayBeMissing = verdicts.some(({ kind }) => kind === "failed" || kind === "unavailable");
    if (mayBeMissing) createdUntilMs.delete(String(destination.names.index));
    return eachOutcome(verdicts);
  }

  return {
    destination: layout.destination,
    write: (batches, signal) => writeInTurn(batches, options.timeout, (batch, isLate) => write(batch, signal, isLate)),
    async check(signal) {
      const reply = await send("GET", "/", {}, signal);
      if (reply.status === 403 && !options.aws)
        return ["the account may not look at the cluster, so only a write will tell whether it may write"];
      const verdict = verdictOf(reply);
      if (verdict.kind !== "written") throw new Error(verdict.reason);
      if (!replyObject(reply).version) throw new Error('the reply is not a search server\'s: check "url"');
      return [];
    },
    close: async () => client.close(),
  };
}
