// The file that carries a site's backlog where there is no link, and the receipt that goes back.
import { createHash } from "node:crypto";
import { type FileHandle, open, rename, rm } from "node:fs/promises";
import { dirname } from "node:path";
import * as v from "valibot";
import { fileProblem } from "../../base/document/document.ts";
import { id, MOST_BATCH_BYTES } from "./dictionary.ts";

/** After this line come records, each a length of four bytes and a body. An empty one ends them, before a SHA-256. */
const FIRST_LINE = Buffer.from("cygnet export 1\n");
const KIND = "cygnet export ";
const [LENGTH_BYTES, DIGEST_BYTES] = [4, 32];
export const FILE_DICTIONARY_BYTES = 8_000_000;

/** The first record. The others are batches, each after a byte with its flags. */
const exportHeader = v.object({
  gatewayId: v.string(),
  sink: v.string(),
  user: v.optional(v.string()),
  /** Of the site's client certificate. */
  commonName: v.optional(v.string()),
});
export type ExportHeader = v.InferOutput<typeof exportHeader>;

const lengthOf = (body: Buffer) => Buffer.from(Uint32Array.of(body.length).buffer).swap32();

/** The file appears under its name only once it is whole and synced. Gives its size. */
export async function writeExport(path: string, header: ExportHeader, batches: AsyncIterable<Buffer>): Promise<number> {
  const partial = `${path}.partial`;
  const hash = createHash("sha256");
  let bytes = DIGEST_BYTES;
  await using file = await open(partial, "w");
  async function write(...parts: Buffer[]): Promise<void> {
    const joined = Buffer.concat(parts);
    hash.update(joined);
    bytes += joined.length;
    await file.writeFile(joined);
  }
  try {
    const first = Buffer.from(JSON.stringify(header));
    await write(FIRST_LINE, lengthOf(first), first);
    for await (const batch of batches) await write(lengthOf(batch), batch);
    await write(Buffer.alloc(LENGTH_BYTES));
    await file.writeFile(hash.digest());
    await file.sync();
    await rename(partial, path);
  } catch (error) {
    await rm(partial, { force: true });
    throw error;
  }
  await using folder = await open(dirname(path));
  await folder.sync();
  return bytes;
}

/** Gives each record's body, and throws the cause where the file is not as it was written. */
async function* recordsOf(file: FileHandle): AsyncGenerator<Buffer> {
  const { size } = await file.stat();
  const hash = createHash("sha256");
  let position = 0;
  async function read(length: number): Promise<Buffer> {
    if (position + length > size) throw new Error(`it is cut off or damaged: it ends after ${size} bytes, too early`);
    const { buffer, bytesRead } = await file.read(Buffer.alloc(length), 0, length, position);
    position += length;
    hash.update(buffer.subarray(0, bytesRead));
    return buffer;
  }
  const firstLine = await read(Math.min(size, FIRST_LINE.length));
  if (size === 0) throw new Error("it is empty");
  if (!firstLine.toString().startsWith(KIND))
    throw new Error('it is not a file from "cygnet export", or its start is damaged');
  if (!firstLine.equals(FIRST_LINE)) throw new Error("it is damaged, or of a format that only a newer cygnet reads");
  const nextLength = async () => (await read(LENGTH_BYTES)).readUInt32BE();
  for (let length = await nextLength(); length > 0; length = await nextLength()) {
    if (length > MOST_BATCH_BYTES) throw new Error(`it is damaged at byte ${position - LENGTH_BYTES}`);
    yield await read(length);
  }
  const digest = hash.copy().digest();
  if (!digest.equals(await read(DIGEST_BYTES))) throw new Error("it is damaged: its checksum does not match");
  if (position < size) throw new Error("it is damaged: it goes on after its end");
}

/** Reads the whole file once, so that nothing of a damaged one is taken in. */
export async function openExport(path: string) {
  let file: FileHandle | undefined;
  try {
    const opened = await open(path);
    file = opened;
    let first: Buffer | undefined;
    for await (const record of recordsOf(opened)) first ??= record;
    return {
      header: v.parse(exportHeader, JSON.parse(String(first))),
      async *batches() {
        const records = recordsOf(opened);
        await records.next();
        for await (const record of records) yield { flags: record.readUInt8(0), bytes: record.subarray(1) };
      },
      [Symbol.asyncDispose]: () => opened.close(),
    };
  } catch (error) {
    await file?.close();
    throw new Error(`cannot import ${path}: ${fileProblem(error)}`);
  }
}

const receipt = v.object({
  gatewayId: v.string(),
  sink: v.string(),
  site: v.string(),
  events: v.number(),
  /** The hub has each stream's events up to this position. */
  marks: v.array(v.tuple([id, v.number()])),
});
export type Receipt = v.InferOutput<typeof receipt>;

/** A wrong digit in a mark would release events that the hub never got. */
const checksumOf = (content: Receipt) =>
  createHash("sha256")
    .update(JSON.stringify(v.parse(receipt, content)))
    .digest("hex");

export const receiptText = (content: Receipt) => `${JSON.stringify({ ...content, checksum: checksumOf(content) })}\n`;

export function parseReceipt(text: string): Receipt {
  if (text.startsWith(KIND)) throw new Error('it is the export itself: "cygnet import" at the hub writes the receipt');
  let found: Receipt & { checksum: string };
  try {
    found = v.parse(v.object({ ...receipt.entries, checksum: v.string() }), JSON.parse(text));
  } catch {
    throw new Error('it is damaged, or not a receipt from "cygnet import"');
  }
  if (found.checksum !== checksumOf(found)) throw new Error("it is damaged: its checksum does not match");
  return found;
}
