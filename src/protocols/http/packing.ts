import { promisify } from "node:util";
import { gzip } from "node:zlib";

export const gzipped: (content: string) => Promise<Buffer> = promisify(gzip);

/** A request's body and the headers that describe it. */
export async function packed(content: string, type: string, compress: boolean) {
  const headers: Record<string, string> = { "content-type": type, ...(compress && { "content-encoding": "gzip" }) };
  return { headers, body: compress ? await gzipped(content) : content };
}
