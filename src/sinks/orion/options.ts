import * as v from "valibot";
import { byteSize, described, text } from "../../base/options.ts";
import { deliveryEntries } from "../../contracts/delivery-options.ts";
import {
  baseUrl,
  hasOneLogin,
  httpLoginEntries,
  keystoneOptions,
  ONE_LOGIN,
  webUrl,
} from "../../protocols/http/options.ts";

export const orionSinkOptions = v.pipe(
  v.strictObject({
    type: v.literal("orion"),
    url: described("The context broker, without `/v2` or `/ngsi-ld`.", baseUrl("http://orion.example.org:1026")),
    api: described("NGSI-v2 or NGSI-LD.", v.optional(v.picklist(["v2", "ld"]), "v2")),
    service: described("The tenant of all events. Unset, each event's service.", v.optional(text)),
    servicePath: described(
      "The NGSI-v2 service path of all events. Unset, each event's own.",
      v.optional(v.pipe(text, v.startsWith("/", 'a path that starts with "/"'))),
    ),
    context: described("The URL of the NGSI-LD `@context`.", v.optional(webUrl("https://example.org/context.jsonld"))),
    metadata: described("Sends metadata, times and the event's id with the values.", v.optional(v.boolean(), true)),
    maxRequestBytes: described("The broker's limit on a request's body.", v.optional(byteSize, "1MB")),
    keystone: described("Gets a token from Keystone, and sends it as `X-Auth-Token`.", v.optional(keystoneOptions)),
    ...httpLoginEntries,
    ...deliveryEntries,
  }),
  v.check((options) => hasOneLogin(options), ONE_LOGIN),
);
export type OrionSinkOptions = v.InferOutput<typeof orionSinkOptions>;
