import * as v from "valibot";
import { described, wholeNumber } from "../../base/options.ts";
import { deliveryEntries } from "../../contracts/delivery-options.ts";
import { hasOneLogin, httpLoginEntries, ONE_LOGIN, webUrl } from "../../protocols/http/options.ts";
import { bodyOption, isPlaceholder, ONLY_PLACEHOLDERS, placeholdersIn } from "../event-template.ts";
import { splitUrl } from "./target.ts";

const url = v.pipe(
  webUrl("https://example.org/events"),
  v.check((text) => !/[{}][^@]*$/.test(splitUrl(text)[0]), "placeholders only in the path and the query"),
  v.check((text) => placeholdersIn(splitUrl(text)[1]).every(isPlaceholder), ONLY_PLACEHOLDERS),
);

const entries = v.strictObject({
  type: v.literal("http"),
  url: described("Where to send the events. Its path and query may hold placeholders such as `{entityId}`.", url),
  method: described("The requests' method.", v.optional(v.picklist(["POST", "PUT", "PATCH"]), "POST")),
  eventsPerRequest: described(
    "With 1, a request holds one event and no array. Unset, it holds a whole batch.",
    v.optional(wholeNumber(1)),
  ),
  body: bodyOption,
  gzip: described("Compresses each request. The receiver must accept that.", v.optional(v.boolean(), false)),
  ...httpLoginEntries,
  ...deliveryEntries,
});

export const httpSinkOptions = v.pipe(
  entries,
  v.check((options) => hasOneLogin(options), ONE_LOGIN),
);
export type HttpSinkOptions = v.InferOutput<typeof httpSinkOptions>;
