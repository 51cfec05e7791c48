import * as v from "valibot";
import { described, duration, text } from "../base/options.ts";
import { webListenerEntries } from "../protocols/listening/options.ts";

export const adminOptions = v.strictObject(webListenerEntries(5080));
export type AdminOptions = v.InferOutput<typeof adminOptions>;

export const heartbeatOptions = v.strictObject({
  interval: described(
    "The time between two heartbeats.",
    v.optional(v.pipe(duration, v.minValue(2000, "a duration of at least 2s")), "1m"),
  ),
  entityType: described("The type of the event, whose entity id is `gatewayId`.", v.optional(text, "Gateway")),
});
