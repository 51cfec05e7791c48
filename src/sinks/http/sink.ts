import { errorText } from "../../base/errors.ts";
import type { Sink, SinkContext, Verdict } from "../../contracts/sink.ts";
import { forwardedEvents, forwardedJson } from "../../contracts/via.ts";
import { LoggedInClient } from "../../protocols/http/auth.ts";
import { packed } from "../../protocols/http/packing.ts";
import { verdictOf } from "../http-verdict.ts";
import type { HttpSinkOptions } from "./options.ts";

export function createHttpSink(options: HttpSinkOptions, context: SinkContext): Sink {
  const { url } = options;
  const client = new LoggedInClient(options, context.baseFolder);
  // A webhook's path and query are often its secret.
  const { origin } = new URL(url);
  const destination = { key: "events", names: { url: origin } };

  async function post(events: readonly object[], signal: AbortSignal): Promise<Verdict> {
    const content = await packed(forwardedJson(events), "application/json", options.gzip);
    try {
      return verdictOf(await client.send({ method: "POST", url, ...content }, signal));
    } catch (error) {
      return { kind: "unavailable", reason: `cannot post to ${origin}: ${errorText(error)}` };
    }
  }

  return {
    destination: () => destination,
    write: (batches, signal) => Promise.all(batches.map((batch) => post(forwardedEvents(batch), signal))),
    async check(signal) {
      const verdict = await post([], signal);
      if (verdict.kind === "unavailable") throw new Error(verdict.reason);
      return verdict.kind === "written" ? [] : [`it is reachable, but refuses an empty array: ${verdict.reason}`];
    },
    close: async () => client.close(),
  };
}
