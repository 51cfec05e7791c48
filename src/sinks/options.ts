// Options that several sinks share.
import * as v from "valibot";
import { byteSize, described, secondOrLonger, urlWith } from "../base/options.ts";
import { tlsOptions } from "../protocols/tls.ts";

export const DATA_MODELS = ["by-entity-type", "by-entity", "by-service-path", "by-service"] as const;
export type DataModel = (typeof DATA_MODELS)[number];

export const LAYOUTS = ["columns", "rows"] as const;

export const retentionOptions = v.strictObject({
  maxBytes: described(
    "The oldest events are deleted to stay within this size.",
    v.optional(v.pipe(byteSize, v.minValue(1000, "a size of at least 1KB"))),
  ),
  maxAge: described("Events are deleted once cygnet has run this long since writing them.", v.optional(secondOrLonger)),
});
export type RetentionOptions = v.InferOutput<typeof retentionOptions>;

/** How to reach a database server. */
export function serverEntries(schemes: readonly string[], example: string) {
  return {
    url: described("The server, the account and the database.", urlWith(schemes, example)),
    user: described("Overrides the URL's user, and needs no escaping.", v.optional(v.string())),
    password: described("Overrides the URL's password, and needs no escaping.", v.optional(v.string())),
    tls: described("Connects with TLS. `{}` trusts the usual authorities.", v.optional(tlsOptions)),
  };
}
