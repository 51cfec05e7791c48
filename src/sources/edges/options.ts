import * as v from "valibot";
import { described, text, wholeNumber } from "../../base/options.ts";
import { listenerEntries } from "../../protocols/listening/options.ts";

const listener = listenerEntries(5060);

export const edgesOptions = v.strictObject({
  type: v.literal("edges"),
  ...listener,
  token: described("Lets in any site that shows it, under its `gatewayId`.", listener.token.pipe[0]),
  siteRules: described(
    "A folder with the rules for the sites that ask for them: `SITE.json`, else `default.json`.",
    v.optional(text),
  ),
  maxSites: described(
    "The most sites that it knows. Those in `users` are always let in.",
    v.optional(wholeNumber(1), 5000),
  ),
});
export type EdgesOptions = v.InferOutput<typeof edgesOptions>;
