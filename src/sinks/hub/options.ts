import * as v from "valibot";
import { described, duration, text, urlWith } from "../../base/options.ts";
import { deliveryEntries } from "../../contracts/delivery-options.ts";
import { tlsOptions } from "../../protocols/tls.ts";

const batch = v.strictObject({
  ...deliveryEntries.batch.wrapped.entries,
  timeout: described(
    "How long a batch that is not full waits for more events. Longer costs fewer bytes.",
    v.optional(duration, "10s"),
  ),
});

const keepalive = v.pipe(
  duration,
  v.check((ms) => ms >= 1000 && ms <= 86_400_000, "a duration from 1s to 1d"),
);

export const hubSinkOptions = v.strictObject({
  type: v.literal("hub"),
  url: described("The hub's `edges` source.", urlWith(["ws", "wss"], "wss://hub.example.org:5060")),
  user: described("The site's name in the hub's `users`.", v.optional(text)),
  password: described("That user's password. Without a user, the hub's token.", v.optional(text)),
  token: described("The hub's token. The site is then named by its `gatewayId`.", v.optional(text)),
  tls: v.optional(tlsOptions),
  keepalive: described(
    "How long the link may be quiet before the site asks whether the hub is still there.",
    v.optional(keepalive, "90s"),
  ),
  ...deliveryEntries,
  batch: v.optional(batch, {}),
});
export type HubSinkOptions = v.InferOutput<typeof hubSinkOptions>;
