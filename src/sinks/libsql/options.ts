import { fileURLToPath } from "node:url";
import * as v from "valibot";
import { described, text, urlWith } from "../../base/options.ts";
import { tlsOptions } from "../../protocols/tls.ts";
import { LAYOUTS, retentionOptions } from "../options.ts";
import { sqlEntries } from "../sql/options.ts";

export const isLocalUrl = (url: string) => url.startsWith("file:");

/** `file:PATH` is taken as it is written, and `file:///PATH` as a URL. */
export const localPath = (url: string) => (url.startsWith("file:///") ? fileURLToPath(url) : url.slice("file:".length));

export const libsqlSinkOptions = v.pipe(
  v.strictObject({
    type: v.literal("libsql"),
    url: described(
      "A local file as `file:PATH`, or a server as `libsql://`, `https://` or `http://`.",
      urlWith(["file", "libsql", "https", "http"], 'file:data/history.db" or "libsql://host'),
    ),
    token: described("The token for a server.", v.optional(text)),
    tls: described("Certificates for a server.", v.optional(tlsOptions)),
    retention: described("What a local file keeps. Unset, it keeps everything.", v.optional(retentionOptions)),
    ...sqlEntries(LAYOUTS, []),
  }),
  v.forward(
    v.check(({ url, retention }) => !retention || isLocalUrl(url), 'no retention, since it needs a "file:" URL'),
    ["retention"],
  ),
  v.forward(
    v.check(({ progressTable }) => !String(progressTable).includes("."), "a name without a schema"),
    ["progressTable"],
  ),
);
export type LibsqlSinkOptions = v.InferOutput<typeof libsqlSinkOptions>;
