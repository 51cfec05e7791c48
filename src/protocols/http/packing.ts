import { promisify } from "node:util";
import { gzip } from "node:zlib";
import { restAfterCopies } from "../../base/collector.ts";

export const gzipped: (content: string | Buffer) => Promise<Buffer> = promisify(gzip);

/** A request's body and the headers that describe it. */
export async function packed(content: string | Buffer, type: string, compress: boolean) {
  if (compress) await restAfterCopies(content.length);
  const headers: Record<string, string> = { "content-type": type, ...(compress && { "content-encoding": "gzip" }) };
  return { headers, body: compress ? await gzipped(content) : content };
}
