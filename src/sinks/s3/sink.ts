import { createHash } from "node:crypto";
import { errorText } from "../../base/errors.ts";
import type { Sink, SinkContext, SubBatch, Verdict } from "../../contracts/sink.ts";
import type { Event } from "../../event/event.ts";
import { publicEvent } from "../../event/json.ts";
import { gzipped } from "../../protocols/http/packing.ts";
import { AwsClient, endpointOf } from "../aws/client.ts";
import { destinationsByTemplate } from "../name-template.ts";
import { bytesOf, joined, jsonText } from "../text.ts";
import { csvOf } from "./csv.ts";
import { LONGEST_PREFIX, type S3SinkOptions } from "./options.ts";
import { errorCodeOf, s3Verdict } from "./replies.ts";

const CONTENT_TYPES = {
  jsonl: "application/x-ndjson",
  csv: "text/csv; charset=utf-8",
  parquet: "application/vnd.apache.parquet",
};

const jsonLinesOf = (events: readonly Event[]) =>
  joined(events.flatMap((event) => [jsonText(publicEvent(event), event), "\n"]));

export function bucketUrl(options: S3SinkOptions): string {
  const { bucket, endpoint, pathStyle = endpoint !== undefined || bucket.includes(".") } = options;
  const base = endpointOf("s3", options);
  return pathStyle ? `${base}/${bucket}` : base.replace("://", `://${bucket}.`);
}

/**
 * Only the last event names an object. So a retry replaces its earlier upload, even if events at its front were
 * skipped or dropped meanwhile.
 */
function objectName({ stream, events }: SubBatch): string {
  const { receivedAt = "", sequence = 0 } = events.at(-1) ?? {};
  const time = receivedAt.slice(0, 19).replace(/[:-]/g, "");
  return `${time}Z-${String(sequence).padStart(12, "0")}-${stream.epoch}-${stream.sink}`;
}

const escapeStep = (step: string) =>
  encodeURIComponent(step).replace(/[!'()*]/g, (mark) => `%${mark.charCodeAt(0).toString(16).toUpperCase()}`);

export function createS3Sink(options: S3SinkOptions, { baseFolder }: SinkContext): Sink {
  const { bucket, format, gzip = format === "jsonl" } = options;
  const client = new AwsClient("s3", options, baseFolder);
  const base = bucketUrl(options);

  async function contentOf(events: readonly Event[]): Promise<Uint8Array> {
    if (format === "parquet") return (await import("./parquet.ts")).parquetOf(events);
    const text = format === "csv" ? csvOf(events) : jsonLinesOf(events);
    return gzip ? await gzipped(text) : bytesOf(text);
  }

  async function put(batch: SubBatch, signal: AbortSignal): Promise<Verdict> {
    const folders = String(batch.destination.names.path).split("/").filter(Boolean);
    const url = [base, ...[...folders, `${objectName(batch)}.${format}${gzip ? ".gz" : ""}`].map(escapeStep)].join("/");
    try {
      const body = await contentOf(batch.events);
      const headers = {
        "content-type": gzip ? "application/gzip" : CONTENT_TYPES[format],
        // A bucket with Object Lock demands it.
        "content-md5": createHash("md5").update(body).digest("base64"),
      };
      const reply = await client.send({ method: "PUT", url, headers, body }, signal);
      // A web server's page may have an ETag too, but S3 sends no body.
      if (reply.status < 300 && (!reply.headers.etag || reply.text.trim() !== ""))
        throw new Error('the reply has no ETag, or is a page: check that "endpoint" speaks S3');
      return s3Verdict(reply);
    } catch (error) {
      return { kind: "unavailable", reason: `cannot write to the bucket "${bucket}": ${errorText(error)}` };
    }
  }

  async function check(signal: AbortSignal): Promise<string[]> {
    const reply = await client.send({ method: "GET", url: `${base}/?list-type=2&max-keys=1` }, signal);
    if (errorCodeOf(reply) === "AccessDenied")
      return ["the key may not list the bucket, so only a write will tell whether it may write"];
    const verdict = s3Verdict(reply);
    if (verdict.kind !== "written") throw new Error(verdict.reason);
    if (!reply.text.includes("ListBucketResult"))
      throw new Error('the reply is no listing: check that "endpoint" speaks S3');
    return [];
  }

  return {
    needsFixedBatches: true,
    destination: destinationsByTemplate(options.prefix, {
      word: "path",
      mostBytes: LONGEST_PREFIX,
      forbidden: /[^\p{L}\p{N}_.-]|^\./gu,
    }),
    write: (batches, signal) => Promise.all(batches.map((batch) => put(batch, signal))),
    check,
    probe: check,
    close: async () => client.close(),
  };
}
