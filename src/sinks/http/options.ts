import * as v from "valibot";
import { described } from "../../config/options.ts";
import { deliveryEntries } from "../../delivery/options.ts";
import { tlsOptions, urlWith } from "../options.ts";

const headerName = v.pipe(v.string(), v.regex(/^[\w!#$%&'*+.^`|~-]+$/, "a header name"));
const headerValue = v.pipe(v.string(), v.regex(/^[\t -~]*$/, "one line of ASCII text"));

/** What every sink that speaks HTTP has. */
export const httpClientEntries = {
  headers: described("Sent with each request, as `{name: value}`.", v.optional(v.record(headerName, headerValue), {})),
  tls: described("Certificates for an https URL.", v.optional(tlsOptions)),
};

export const httpSinkOptions = v.strictObject({
  type: v.literal("http"),
  url: described(
    "Receives each batch as one POST of a JSON array.",
    urlWith(["http", "https"], "https://example.org/events"),
  ),
  gzip: described("Compresses each request. The receiver must accept that.", v.optional(v.boolean(), false)),
  ...httpClientEntries,
  ...deliveryEntries,
});
export type HttpSinkOptions = v.InferOutput<typeof httpSinkOptions>;
