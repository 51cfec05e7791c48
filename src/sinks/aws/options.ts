import * as v from "valibot";
import { described, text, urlWith } from "../../base/options.ts";
import { httpClientEntries } from "../../protocols/http/options.ts";

const region = v.pipe(v.string(), v.regex(/^[\w-]+$/, 'a region such as "eu-west-1"'));

/** What it takes to sign a request. */
export const awsAccountEntries = {
  region: described("By default `AWS_REGION`, `AWS_DEFAULT_REGION` or `us-east-1`.", v.optional(region)),
  accessKeyId: described("Unset, the key comes from `AWS_ACCESS_KEY_ID` and its companions.", v.optional(text)),
  secretAccessKey: described("The secret of `accessKeyId`.", v.optional(text)),
  sessionToken: described("For a temporary `accessKeyId`.", v.optional(text)),
};
export type AwsAccount = v.InferOutput<v.ObjectSchema<typeof awsAccountEntries, undefined>>;

/** What every sink for a service of AWS has. */
export const awsEntries = {
  endpoint: described(
    "The address of a compatible service, in place of AWS's own.",
    v.optional(urlWith(["http", "https"], "https://storage.example.org")),
  ),
  ...awsAccountEntries,
  headers: httpClientEntries.headers,
  tls: httpClientEntries.tls,
};
export type AwsOptions = v.InferOutput<v.ObjectSchema<typeof awsEntries, undefined>>;
