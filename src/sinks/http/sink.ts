import { errorText } from "../../base/errors.ts";
import type { Outcome, Sink, SinkContext, SubBatch, Verdict } from "../../contracts/sink.ts";
import { eachOutcome } from "../../contracts/verdicts.ts";
import { forwardedEvents, forwardedJson } from "../../contracts/via.ts";
import { type Event, identityOf } from "../../event/event.ts";
import { LoggedInClient } from "../../protocols/http/auth.ts";
import type { HttpRequest } from "../../protocols/http/client.ts";
import { packed } from "../../protocols/http/packing.ts";
import { jsonArray, type Piece, sendChunks, writeInTurn } from "../chunks.ts";
import { compileBody } from "../event-template.ts";
import { verdictOf } from "../http-verdict.ts";
import { jsonText, type Text } from "../text.ts";
import type { HttpSinkOptions } from "./options.ts";
import { Target } from "./target.ts";

type Address = Pick<HttpRequest, "url" | "headers">;

interface Addressed extends Piece {
  readonly address: Address;
}

/** Requests at once in one write. Each needs a connection, whose handshake costs more than many events. */
const LANES = 4;
/** Where each device has an address of its own, these concern that device alone. */
const OF_ONE_ADDRESS = [403, 404, 410];

/** Events share a request while they follow each other and have the same address. */
function requestsOf(pieces: readonly Addressed[], most = Number.POSITIVE_INFINITY): Addressed[][] {
  const requests: Addressed[][] = [];
  for (const piece of pieces) {
    const last = requests.at(-1);
    if (last && last.length < most && last[0]?.key === piece.key) last.push(piece);
    else requests.push([piece]);
  }
  return requests;
}

export function createHttpSink(options: HttpSinkOptions, context: SinkContext): Sink {
  const { url, method, eventsPerRequest } = options;
  const target = new Target(options);
  const client = new LoggedInClient({ ...options, headers: target.fixedHeaders }, context.baseFolder);
  const shape = compileBody(options.body);
  const isPlain = !shape && !target.isTemplated && eventsPerRequest === undefined;

  async function send(json: Text, address: Address, signal: AbortSignal): Promise<Verdict> {
    const { headers, body } = await packed(json, "application/json", options.gzip);
    try {
      const reply = await client.send(
        { method, url: address.url, headers: { ...headers, ...address.headers }, body },
        signal,
      );
      const verdict = verdictOf(reply);
      const isOfOne =
        verdict.kind === "unavailable" && target.fields.length > 0 && OF_ONE_ADDRESS.includes(reply.status);
      return isOfOne ? { kind: "failed", reason: verdict.reason } : verdict;
    } catch (error) {
      return { kind: "unavailable", reason: `cannot post to ${target.origin}: ${errorText(error)}` };
    }
  }

  async function write(batch: SubBatch, signal: AbortSignal, isLate: () => boolean): Promise<Outcome> {
    const forwarded = (value: unknown, index = 0) => jsonText(value, batch.events[index] as Event, forwardedJson);
    if (isPlain) return await send(forwarded(forwardedEvents(batch)), { url }, signal);
    const texts = shape ? batch.events.map(shape) : forwardedEvents(batch).map(forwarded);
    const pieces = batch.events.map((event, eventIndex): Addressed => {
      const address = target.of(event);
      return { eventIndex, json: texts[eventIndex] as Text, address, key: JSON.stringify(address) };
    });
    function sendOne(request: Addressed[]): Promise<Verdict> {
      const [{ json, address }] = request as [Addressed];
      return send(eventsPerRequest === 1 ? json : jsonArray(request), address, signal);
    }
    return eachOutcome(
      (await sendChunks(pieces.length, requestsOf(pieces, eventsPerRequest), sendOne, isLate)).verdicts,
    );
  }

  return {
    destination: (event) => target.destination(event),
    // With the entity, since a receiver at one URL may keep entities apart, and skipping a value can't be undone.
    slotOf: (event) => JSON.stringify([target.of(event).url, identityOf(event)]),
    mergesAttributes: method === "PATCH",
    async write(batches, signal) {
      const size = Math.ceil(batches.length / LANES);
      const lanes = Array.from({ length: LANES }, (_lane, at) => batches.slice(at * size, (at + 1) * size));
      const outcomes = lanes.map((lane) =>
        writeInTurn(lane, options.timeout, (batch, isLate) => write(batch, signal, isLate)),
      );
      return (await Promise.all(outcomes)).flat();
    },
    async check(signal) {
      if (!isPlain || method !== "POST") {
        // Even an empty request could replace something there.
        await client.send({ method: "HEAD", url: target.origin }, signal);
        return ["the server is reachable; only an event will tell whether it takes this shape"];
      }
      const verdict = await send("[]", { url }, signal);
      if (verdict.kind === "unavailable") throw new Error(verdict.reason);
      return verdict.kind === "written" ? [] : [`it is reachable, but refuses an empty array: ${verdict.reason}`];
    },
    close: async () => client.close(),
  };
}
