import type { Destination, Outcome, Sink, SinkContext, SubBatch } from "../../contracts/sink.ts";
import type { Event } from "../../event/event.ts";
import { stringifyJson } from "../../event/json.ts";
import { below, LoggedInClient } from "../../protocols/http/auth.ts";
import { chunksOf, jsonArray, type Piece, sendChunks, writeInTurn } from "../chunks.ts";
import { verdictOf } from "../http-verdict.ts";
import { destinationKey } from "../names.ts";
import { jsonText } from "../text.ts";
import { ldEntity, oddInLd, oddInV2, v2Entity } from "./entities.ts";
import type { OrionSinkOptions } from "./options.ts";
import { updateOutcome } from "./replies.ts";

const MOST_ENTITIES = 500;
const ENVELOPE_BYTES = 64;
/** In a header, a comma would make a list and a `#` a wildcard. */
const HEADER_SAFE = /^(?:(?![,#])[!-~]){1,600}$/;

export function createOrionSink(options: OrionSinkOptions, context: SinkContext): Sink {
  const client = new LoggedInClient(options, context.baseFolder);
  const isLd = options.api === "ld";
  const url = below(options.url, isLd ? "/ngsi-ld/v1/entityOperations/upsert?options=update" : "/v2/op/update");
  const limits = { count: MOST_ENTITIES, bytes: options.maxRequestBytes - ENVELOPE_BYTES };

  function destination(event: Pick<Event, "service" | "servicePath">): Destination {
    const service = options.service ?? event.service;
    const names = { service, ...(!isLd && { servicePath: options.servicePath ?? event.servicePath }) };
    for (const [what, name] of Object.entries(names)) {
      if (!HEADER_SAFE.test(name))
        throw new Error(`the ${what} ${JSON.stringify(name.slice(0, 80))} cannot be a tenant header`);
    }
    return { key: destinationKey("tenant", ...Object.values(names)), names };
  }

  function headersFor({ names: { service = "default", servicePath } }: Destination): Record<string, string> {
    const link = `<${options.context && new URL(options.context)}>; rel="http://www.w3.org/ns/json-ld#context"; type="application/ld+json"`;
    return {
      ...(service !== "default" && { [isLd ? "ngsild-tenant" : "fiware-service"]: service }),
      ...(servicePath && { "fiware-servicepath": servicePath }),
      ...(isLd && options.context && { link }),
    };
  }

  async function write(batch: SubBatch, signal: AbortSignal, isLate: () => boolean): Promise<Outcome> {
    const headers = { "content-type": "application/json", ...headersFor(batch.destination) };
    await (isLd ? oddInLd : oddInV2).prepare(batch.events);
    const pieces = batch.events.map((event, eventIndex) => {
      const entity = (isLd ? ldEntity : v2Entity)(event, options.metadata);
      // NGSI-LD brokers merge or refuse two updates of one entity in a request, and answer for both at once.
      return { eventIndex, json: jsonText(entity, event), key: isLd ? entity.id : undefined };
    });
    async function send(chunk: Piece[]) {
      const body = isLd ? jsonArray(chunk) : jsonArray(chunk, '{"actionType":"append","entities":', "}");
      const reply = await client.send({ method: "POST", url, headers, body, maxReplyBytes: 4_000_000 }, signal);
      return updateOutcome(
        reply,
        isLd,
        chunk.map(({ key }) => key),
      );
    }
    return await sendChunks(pieces.length, chunksOf(pieces, limits), send, isLate);
  }

  return {
    destination,
    slotOf(event) {
      const { id, type } = (isLd ? ldEntity : v2Entity)({ ...event, attrs: [] }, options.metadata);
      return stringifyJson([destination(event).key, id, isLd ? null : type]);
    },
    mergesAttributes: true,
    write: (batches, signal) => writeInTurn(batches, options.timeout, (batch, isLate) => write(batch, signal, isLate)),
    async check(signal) {
      const headers = headersFor(destination({ service: "default", servicePath: "/" }));
      const types = below(options.url, isLd ? "/ngsi-ld/v1/types" : "/v2/types?limit=1");
      const reply = await client.send({ method: "GET", url: types, headers }, signal);
      if (reply.text.includes("NonexistentTenant")) return ["the tenant does not exist yet"];
      const verdict = verdictOf(reply);
      if (verdict.kind !== "written") throw new Error(verdict.reason);
      if (!/^\s*[[{]/.test(reply.text)) throw new Error('the reply is not a broker\'s: check "url" and the login');
      return [];
    },
    close: async () => client.close(),
  };
}
