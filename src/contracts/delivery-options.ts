import * as v from "valibot";
import { byteSize, described, duration, wholeNumber } from "../base/options.ts";
import { whenFull } from "../channel/options.ts";

const positiveDuration = v.pipe(duration, v.minValue(1, "a duration of at least 1ms"));
const positiveSize = v.pipe(byteSize, v.minValue(1, "a size above 0"));

const batch = v.strictObject({
  size: described("The most events in a batch. Unset, it adapts to the store.", v.optional(wholeNumber(1))),
  maxBytes: described("The most bytes in a batch, estimated as JSON.", v.optional(positiveSize, "8MB")),
  timeout: described("How long a batch that is not full waits for more events.", v.optional(duration, "1s")),
});

const retry = v.strictObject({
  intervals: described(
    "The waits after failed attempts. The last one repeats.",
    v.optional(v.pipe(v.array(positiveDuration), v.nonEmpty("at least one duration")), [
      "1s",
      "2s",
      "5s",
      "10s",
      "30s",
    ]),
  ),
  backOff: described(
    "After the last interval, asks a store that keeps refusing more and more rarely. Unset, it is on unless you set `intervals`.",
    v.optional(v.boolean()),
  ),
  maxRetries: described(
    "A batch that still fails after this many retries becomes dead letters. -1 never gives up.",
    v.optional(wholeNumber(-1), -1),
  ),
});

const budget = v.strictObject({
  maxBytes: described("The bytes a month, both ways and with TCP/IP headers. What does not fit waits.", positiveSize),
  resetDay: described(
    "The day on which the month begins, in UTC. A shorter month uses its last day.",
    v.optional(wholeNumber(1, 31), 1),
  ),
});

/** The options that every sink has. Spread them into the sink's own. */
export const deliveryEntries = {
  batch: v.optional(batch, {}),
  retry: v.optional(retry, {}),
  order: described(
    "With `live-first`, new events go ahead of a backlog, which fills in behind them.",
    v.optional(v.picklist(["oldest-first", "live-first"]), "oldest-first"),
  ),
  budget: described("Spreads a month's bytes on a metered link over its days.", v.optional(budget)),
  workers: described(
    "Parallel writes. A destination never has two, which keeps its order.",
    v.optional(wholeNumber(1, 64), 2),
  ),
  timeout: described("The deadline for one write, connecting included.", v.optional(positiveDuration, "30s")),
  maxBytesPerSecond: described("Spares a thin link. Events are measured as JSON.", v.optional(positiveSize)),
  routedOnly: described("Takes only the events that a rule sends here with `to`.", v.optional(v.boolean(), false)),
  names: described(
    "Whether the sink sees the names that the rules gave, or those from before the rules.",
    v.optional(v.picklist(["mapped", "original"]), "mapped"),
  ),
  whenFull: described("Overrides `channel.whenFull` for this sink's backlog.", v.optional(whenFull)),
};

export const deliveryOptions = v.object(deliveryEntries);
export type DeliveryOptions = v.InferOutput<typeof deliveryOptions>;
