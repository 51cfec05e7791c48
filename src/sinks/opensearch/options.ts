import * as v from "valibot";
import { described } from "../../base/options.ts";
import { deliveryEntries } from "../../contracts/delivery-options.ts";
import { baseUrl, hasOneLogin, httpLoginEntries, tokenText } from "../../protocols/http/options.ts";
import { awsAccountEntries } from "../aws/options.ts";
import { nameTemplate } from "../name-template.ts";
import { cygnusElasticsearchOptions } from "./cygnus/options.ts";

export const LONGEST_INDEX = 255;
export const DEFAULT_INDEX = "cygnet-{service}-{entityType}";

const index = v.pipe(
  nameTemplate(/^[a-z\d][a-z\d_.-]*$/, "lower-case letters, digits, dots, hyphens and underscores", LONGEST_INDEX),
  v.regex(/^[^{]/, 'some text before the first field, as in "iot-{entityType}", so that senders reach no other index'),
);

const entries = v.strictObject({
  type: v.literal("opensearch"),
  url: described("The OpenSearch or Elasticsearch server.", baseUrl("https://search.example.org:9200")),
  index: described(
    `The index, with fields of the event in braces. By default \`${DEFAULT_INDEX}\`.`,
    v.optional(index),
  ),
  gzip: described("Compresses each request.", v.optional(v.boolean(), true)),
  ...httpLoginEntries,
  apiKey: described("An Elasticsearch API key, in its encoded form.", v.optional(tokenText)),
  aws: described("Signs requests for Amazon OpenSearch Service.", v.optional(v.strictObject(awsAccountEntries))),
  cygnus: described("Writes Cygnus's indices and documents in place of ours.", v.optional(cygnusElasticsearchOptions)),
  ...deliveryEntries,
});
export type OpensearchSinkOptions = v.InferOutput<typeof entries>;

function logsInOneWay(options: OpensearchSinkOptions): boolean {
  const { token, password, oauth2, apiKey, aws } = options;
  return (
    hasOneLogin(options) && [token ?? password ?? oauth2, apiKey, aws].filter((way) => way !== undefined).length <= 1
  );
}

export const opensearchSinkOptions = v.pipe(
  entries,
  v.check(logsInOneWay, 'only one way to log in: "user" with "password", "token", "oauth2", "apiKey" or "aws"'),
  v.forward(
    v.check(({ index, cygnus }) => !index || !cygnus, 'no "index" beside "cygnus", which names the indices'),
    ["index"],
  ),
);
