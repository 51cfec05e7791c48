// Sends events to another cygnet's `edges` source, exactly once.

import { systemClock } from "../../base/clock.ts";
import { errorCode, errorText } from "../../base/errors.ts";
import { type Outcome, type Sink, type SinkContext, type SubBatch, WRITTEN } from "../../contracts/sink.ts";
import { eachOutcome } from "../../contracts/verdicts.ts";
import { viaStream } from "../../contracts/via.ts";
import { type Connection, RejectedByHub } from "./connection.ts";
import { Dialler } from "./dial.ts";
import { fileCarrier } from "./exporting.ts";
import { Link } from "./link.ts";
import type { HubSinkOptions } from "./options.ts";
import { isTooLarge, shipmentOf, TOO_LARGE } from "./shipment.ts";

/** How many connections in a row one write may lose with nothing gained. */
const MOST_FRUITLESS = 3;

/** A simulation gives its own `link`. */
export function createHubSink(
  options: HubSinkOptions,
  context: SinkContext,
  link = new Link(options, context, new Dialler(options, context), systemClock),
): Sink {
  // All events go one way, so that their order holds across entities.
  const destination = { key: "hub", names: { hub: new URL(options.url).host } };

  /**
   * Unlike other sinks it goes on after a cut, from where the hub got to. On a link that drops every few seconds, the
   * runner's growing waits would otherwise leave it unused most of the time.
   */
  async function deliver(batch: SubBatch, signal: AbortSignal): Promise<Outcome> {
    if (batch.events.some(isTooLarge)) return { kind: "rejected", reason: TOO_LARGE };
    const shipment = shipmentOf(batch);
    let storedThrough = 0;
    for (let fruitless = 1; ; fruitless++) {
      let connection: Connection | undefined;
      try {
        connection = await link.connected();
        await connection.send(shipment, signal);
        return WRITTEN;
      } catch (error) {
        if (error instanceof RejectedByHub && error.isFor(shipment)) return { kind: "rejected", reason: error.message };
        const mark = connection?.markOf(shipment.stream.name) ?? 0;
        if (mark > storedThrough) [storedThrough, fruitless] = [mark, 0];
        const wasCut = connection !== undefined || errorCode(error) === "ECONNRESET";
        if (wasCut && fruitless < MOST_FRUITLESS && !signal.aborted) continue;
        const hindrance = {
          kind: "unavailable",
          reason: errorText(error),
          uncertain: wasCut || storedThrough > 0,
        } as const;
        return eachOutcome(batch.events.map(({ sequence }) => (sequence <= storedThrough ? WRITTEN : hindrance)));
      }
    }
  }

  return {
    destination: () => destination,
    async write(batches, signal) {
      const outcomes: Outcome[] = [];
      for (const batch of batches) outcomes.push(await deliver(batch, signal));
      return outcomes;
    },
    readMark: async (stream, signal) => await (await link.connected()).askMark(viaStream(stream), signal),
    async check(signal) {
      const site = await link.tryLogin(signal);
      return site ? [`the hub knows this site as "${site}"`] : [];
    },
    carrier: fileCarrier(options, context),
    maintain: async () => link.keepUp(),
    problem: () => (link.hubWaitsFor ? `the hub is not storing: ${link.hubWaitsFor}` : link.problem),
    close: () => link.close(),
  };
}
