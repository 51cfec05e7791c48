// The lines of a file, a chunk at a time, exactly as `readText` and `splitLines` would give them from the whole.
import { pipeline, Readable } from "node:stream";
import { createGunzip } from "node:zlib";
import { errorCode } from "../../base/errors.ts";
import { MAX_MESSAGE_BYTES, MAX_STREAM_BYTES, tooLarge } from "../limits.ts";
import {
  damagedArchive,
  FALLBACK_ENCODING,
  isGzip,
  knownEncoding,
  readText,
  refuseWorkbook,
  splitLines,
  textDecoder,
  withoutPadding,
} from "../text.ts";

export const CHUNK_BYTES = 256 * 1024;

/** A file that can be read from its start more than once. */
export interface FileBytes {
  /** Below the spool folder. */
  readonly name: string;
  readonly size: number;
  /** The first CHUNK_BYTES, or all of a smaller file. */
  readonly head: Uint8Array;
  chunks(): AsyncIterable<Uint8Array>;
}

export interface LineChunk {
  lines: string[];
  /** Its last line is then what follows the last line end, which is "" in a file that ends with one. */
  isLast: boolean;
}

export type LineChunks = () => AsyncIterable<LineChunk> | Iterable<LineChunk>;

async function* plainChunks(file: FileBytes): AsyncGenerator<Uint8Array> {
  if (!isGzip(file.head)) return yield* file.chunks();
  try {
    // A failure on either side reaches the loop that reads the result.
    yield* pipeline(
      Readable.from(file.chunks(), { objectMode: false }),
      createGunzip({ chunkSize: CHUNK_BYTES }),
      () => {},
    );
  } catch (error) {
    throw errorCode(error)?.startsWith("Z_") ? damagedArchive("gzip", error) : error;
  }
}

function isValid(decoder: TextDecoder, chunk?: Uint8Array): boolean {
  try {
    decoder.decode(chunk, { stream: chunk !== undefined });
    return true;
  } catch {
    return false;
  }
}

/** Goes through the whole file before any of it is used, so that a damaged archive gives no event at all. */
async function inspect(file: FileBytes, stated: string | undefined): Promise<{ encoding: string; lineEnd: string }> {
  const utf8 = new TextDecoder("utf-8", { fatal: true });
  let encoding: string | undefined;
  let wide: TextDecoder | undefined;
  let bytes = 0;
  let lineBytes = 0;
  let hasLf = false;
  for await (const chunk of plainChunks(file)) {
    if (bytes === 0) {
      refuseWorkbook(chunk);
      encoding = knownEncoding(chunk, stated);
      if (encoding && textDecoder(encoding).encoding.startsWith("utf-16")) wide = textDecoder(encoding);
    }
    if (!encoding && !isValid(utf8, chunk)) encoding = FALLBACK_ENCODING;
    bytes += chunk.length;
    // In UTF-16 the byte of a line end can also be half of another character.
    const text = wide?.decode(chunk, { stream: true });
    const holds = (character: string) => text?.includes(character) ?? chunk.includes(character.charCodeAt(0));
    hasLf ||= holds("\n");
    lineBytes = holds(hasLf ? "\n" : "\r") ? 0 : lineBytes + chunk.length;
    if (lineBytes > MAX_MESSAGE_BYTES) throw tooLarge("a line of the file", MAX_MESSAGE_BYTES);
    if (bytes > Math.max(file.size, MAX_STREAM_BYTES)) throw tooLarge("the decompressed file", MAX_STREAM_BYTES);
  }
  return { encoding: encoding ?? (isValid(utf8) ? "utf-8" : FALLBACK_ENCODING), lineEnd: hasLf ? "\n" : "\r" };
}

async function* streamLines(file: FileBytes, encoding: string, lineEnd: string): AsyncGenerator<LineChunk> {
  const decoder = textDecoder(encoding);
  let unfinished = "";
  for await (const chunk of plainChunks(file)) {
    const text = decoder.decode(chunk, { stream: true });
    unfinished += text;
    if (!text.includes(lineEnd)) continue;
    const lines = unfinished.replaceAll("\r\n", "\n").split(lineEnd);
    unfinished = lines.pop() ?? "";
    yield { lines, isLast: false };
  }
  yield { lines: [withoutPadding(`\n${unfinished}${decoder.decode()}`).slice(1)], isLast: true };
}

export async function lineChunksOf(file: FileBytes, stated: string | undefined): Promise<LineChunks> {
  if (file.head.length === file.size && !isGzip(file.head)) {
    refuseWorkbook(file.head);
    const lines = splitLines(readText(file.head, stated));
    return () => [{ lines, isLast: true }];
  }
  const { encoding, lineEnd } = await inspect(file, stated);
  return () => streamLines(file, encoding, lineEnd);
}
