import * as v from "valibot";
import { byteSize, described, secondOrLonger, wholeNumber } from "../../base/options.ts";
import { deliveryEntries } from "../../contracts/delivery-options.ts";
import { CYGNUS_LAYOUTS, isCygnusLayout } from "../cygnus/options.ts";
import { DATA_MODELS, LAYOUTS, serverEntries } from "../options.ts";
import { CYGNUS_MONGO_MODELS, cygnusMongoOptions } from "./cygnus/options.ts";

const EXAMPLE = "mongodb://user:password@host:27017/database";

function isDecodable(text: string): boolean {
  try {
    return decodeURIComponent(text) !== "";
  } catch {
    return false;
  }
}

// A list of hosts is no URL to the URL class.
const url = v.pipe(
  v.string(),
  v.regex(/^mongodb(\+srv)?:\/\/([^/@]*@)?[^/@?\s]+([/?]\S*)?$/, `a URL such as "${EXAMPLE}"`),
  v.check(isDecodable, `a URL such as "${EXAMPLE}", with a plain % written as %25`),
  v.check(
    (text) => !/[?&](w=0|journal=false)(&|$)/i.test(text),
    "a URL without w=0 or journal=false, which lose writes",
  ),
  v.check((text) => !/authMechanism=(MONGODB-(AWS|OIDC)|GSSAPI)/i.test(text), "a login by password or certificate"),
  v.check(
    (text) => !/[?&]tls(Insecure|AllowInvalid\w+)=true/i.test(text),
    'a URL that leaves certificate checks on; trust a private authority with "tls": { "ca": … }',
  ),
);

const retention = v.pipe(
  v.strictObject({
    maxAge: described(
      "MongoDB deletes documents of this age, by a TTL index.",
      v.optional(v.pipe(secondOrLonger, v.maxValue((2 ** 31 - 1) * 1000, "a duration under 68 years"))),
    ),
    maxBytes: described(
      "Each new collection is capped at this size.",
      v.optional(v.pipe(byteSize, v.minValue(4096, "a size of at least 4KiB"))),
    ),
    maxDocuments: described("A capped collection holds at most this many.", v.optional(wholeNumber(1, 2 ** 31 - 1))),
  }),
  v.forward(
    v.check(({ maxBytes, maxDocuments }) => !maxDocuments || !!maxBytes, '"maxBytes" beside it, as MongoDB demands'),
    ["maxDocuments"],
  ),
);

const entries = v.strictObject({
  type: v.literal("mongodb"),
  ...serverEntries([], EXAMPLE),
  url: described("The servers, the account, and the database of the service `default`.", url),
  layout: described(
    "The shape of the documents. `cygnus-sth` keeps STH-Comet's aggregates.",
    v.optional(v.picklist([...LAYOUTS, ...CYGNUS_LAYOUTS, "cygnus-sth"]), "columns"),
  ),
  dataModel: described(
    "Which events share a collection. By default `by-entity-type`, and `by-entity` in Cygnus's layouts.",
    v.optional(v.picklist([...DATA_MODELS, "by-attribute"])),
  ),
  retention: described("Limits for each collection.", v.optional(retention, {})),
  maxNewCollections: described(
    "The most collections that one run of the sink creates. Events that need another become dead letters.",
    v.optional(wholeNumber(0), 10_000),
  ),
  cygnus: described("Settings of the Cygnus layouts.", v.optional(cygnusMongoOptions)),
  ...deliveryEntries,
});
export type MongodbSinkOptions = v.InferOutput<typeof entries>;

function suitsLayout(isCygnus: boolean, models: readonly string[]) {
  const wanted = `one of ${models.map((model) => `"${model}"`).join(", ")} with this layout`;
  const isSuited = ({ layout, dataModel }: MongodbSinkOptions) =>
    isCygnusLayout(layout) !== isCygnus || dataModel === undefined || models.includes(dataModel);
  return v.forward<MongodbSinkOptions, v.CheckIssue<MongodbSinkOptions>, ["dataModel"]>(v.check(isSuited, wanted), [
    "dataModel",
  ]);
}

export const mongodbSinkOptions = v.pipe(
  entries,
  suitsLayout(true, CYGNUS_MONGO_MODELS),
  suitsLayout(false, DATA_MODELS),
  v.forward(
    v.check(({ layout, cygnus }) => !cygnus || isCygnusLayout(layout), 'a "cygnus-" layout, since "cygnus" is set'),
    ["layout"],
  ),
  v.forward(
    v.check(
      ({ layout, retention }) => layout !== "cygnus-sth" || retention.maxBytes === undefined,
      'only "maxAge" with "cygnus-sth", since aggregates grow and so can\'t be capped',
    ),
    ["retention"],
  ),
);
