import * as v from "valibot";
import { described, duration } from "../../base/options.ts";
import { deliveryEntries } from "../../contracts/delivery-options.ts";
import { awsEntries } from "../aws/options.ts";
import { nameTemplate } from "../name-template.ts";

/** A key may have 1024 bytes, and the object's own name needs some. */
export const LONGEST_PREFIX = 700;

const bucket = v.pipe(v.string(), v.regex(/^[a-z\d][\w.-]{1,254}$/i, 'the name of a bucket, such as "plant-history"'));

const prefix = nameTemplate(
  /^(?:(?!\.\.?(?:\/|$))[^/{}\\\p{C}]+(?:\/|$))*$/u,
  'folders such as "events/{entityType}/date={date}", with no slash in front',
  LONGEST_PREFIX,
);

// Each batch makes new objects, and each object is charged for.
const batch = v.strictObject({
  ...deliveryEntries.batch.wrapped.entries,
  timeout: described("How long a batch that is not full waits for more events.", v.optional(duration, "30s")),
});

const entries = v.strictObject({
  type: v.literal("s3"),
  bucket: described("The bucket, which must exist.", bucket),
  prefix: described(
    "The objects' folders, with fields of the event in braces.",
    v.optional(prefix, "{service}/{entityType}/date={date}"),
  ),
  format: described("What an object holds.", v.optional(v.picklist(["jsonl", "csv", "parquet"]), "jsonl")),
  gzip: described("Compresses each object. By default on for `jsonl` and off for `csv`.", v.optional(v.boolean())),
  pathStyle: described(
    "Puts the bucket in the path, not in the host name. By default on with an `endpoint` or a dot in the bucket.",
    v.optional(v.boolean()),
  ),
  ...awsEntries,
  ...deliveryEntries,
  batch: v.optional(batch, {}),
});

export const s3SinkOptions = v.pipe(
  entries,
  v.forward(
    v.check(({ format, gzip }) => format !== "parquet" || !gzip, 'no "gzip" for Parquet, which is compressed inside'),
    ["gzip"],
  ),
);
export type S3SinkOptions = v.InferOutput<typeof entries>;
