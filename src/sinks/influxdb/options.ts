import * as v from "valibot";
import { described, text } from "../../base/options.ts";
import { deliveryEntries } from "../../contracts/delivery-options.ts";
import { baseUrl, httpClientEntries, tokenText } from "../../protocols/http/options.ts";
import { nameTemplate } from "../name-template.ts";

export const LONGEST_MEASUREMENT = 255;

const measurement = nameTemplate(/^(?!#)[^{}\\"=\p{C}]+$/u, 'a name such as "plant_{entityType}"', LONGEST_MEASUREMENT);

const entries = v.strictObject({
  type: v.literal("influxdb"),
  url: described("The server.", baseUrl("http://influx.example.org:8086")),
  database: described("Writes with the v1 API to this database, which is created if it is missing.", v.optional(text)),
  retentionPolicy: described("With `database`. Unset, the database's default.", v.optional(text)),
  user: described("For the v1 API.", v.optional(text)),
  password: described("For the v1 API.", v.optional(v.string())),
  bucket: described("Writes with the v2 API to this bucket, which must exist.", v.optional(text)),
  org: described("The bucket's organization.", v.optional(text)),
  token: described("An API token.", v.optional(tokenText)),
  measurement: described(
    "The measurement, with fields of the event in braces.",
    v.optional(measurement, "{entityType}"),
  ),
  uniqueTimes: described(
    "Numbers points within their millisecond. When off, a series' events at one instant overwrite each other.",
    v.optional(v.boolean(), true),
  ),
  gzip: described("Compresses each request.", v.optional(v.boolean(), true)),
  ...httpClientEntries,
  ...deliveryEntries,
});
export type InfluxdbSinkOptions = v.InferOutput<typeof entries>;

export const influxdbSinkOptions = v.pipe(
  entries,
  v.check(
    ({ database, bucket }) => !database !== !bucket,
    'either "database" for the v1 API or "bucket" for the v2 API',
  ),
  v.check(({ database, org }) => !database || !org, '"org" only beside "bucket"'),
  v.check(({ bucket, retentionPolicy }) => !bucket || !retentionPolicy, '"retentionPolicy" only beside "database"'),
  v.check(
    ({ token, user, password }) => (token ? !user && password === undefined : !user === (password === undefined)),
    'either "token", or "user" with "password"',
  ),
);
