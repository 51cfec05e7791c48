import * as v from "valibot";
import { described } from "../../base/options.ts";
import { deliveryEntries } from "../../contracts/delivery-options.ts";
import { hasOneLogin, httpLoginEntries, ONE_LOGIN, webUrl } from "../../protocols/http/options.ts";

const entries = v.strictObject({
  type: v.literal("http"),
  url: described("Where to POST the events, a JSON array for each batch.", webUrl("https://example.org/events")),
  gzip: described("Compresses each request. The receiver must accept that.", v.optional(v.boolean(), false)),
  ...httpLoginEntries,
  ...deliveryEntries,
});

export const httpSinkOptions = v.pipe(
  entries,
  v.check((options) => hasOneLogin(options), ONE_LOGIN),
);
export type HttpSinkOptions = v.InferOutput<typeof httpSinkOptions>;
