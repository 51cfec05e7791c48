// From the bytes of a message to its text.
import { gunzipSync, inflateSync } from "node:zlib";
import { errorCode, errorText } from "../base/errors.ts";
import { Refusal } from "../event/message.ts";
import { MAX_MESSAGE_BYTES, tooLarge } from "./limits.ts";

export const FALLBACK_ENCODING = "windows-1252";

const strictUtf8 = new TextDecoder("utf-8", { fatal: true });

export function textDecoder(encoding: string): TextDecoder {
  return new TextDecoder(encoding as ConstructorParameters<typeof TextDecoder>[0]);
}

export function isEncoding(label: string): boolean {
  try {
    return textDecoder(label).encoding !== "";
  } catch {
    return false;
  }
}

export function isGzip(bytes: Uint8Array): boolean {
  return bytes[0] === 0x1f && bytes[1] === 0x8b;
}

export function damagedArchive(method: string, error: unknown): Refusal {
  return new Refusal(`the ${method} data is truncated or damaged: ${errorText(error)}`);
}

export function decompress(bytes: Uint8Array, method: "gzip" | "deflate"): Uint8Array {
  try {
    return (method === "gzip" ? gunzipSync : inflateSync)(bytes, { maxOutputLength: MAX_MESSAGE_BYTES });
  } catch (error) {
    if (errorCode(error) === "ERR_BUFFER_TOO_LARGE") throw tooLarge("the decompressed message", MAX_MESSAGE_BYTES);
    throw damagedArchive(method, error);
  }
}

export function refuseWorkbook(bytes: Uint8Array): void {
  const isZip =
    bytes[0] === 0x50 && bytes[1] === 0x4b && (bytes[2] === 3 || bytes[2] === 5) && bytes[3] === bytes[2] + 1;
  if (isZip) throw new Refusal("this is a zip archive, such as an xlsx workbook: unpack it, or save it as CSV");
  const isXls = bytes[0] === 0xd0 && bytes[1] === 0xcf && bytes[2] === 0x11 && bytes[3] === 0xe0;
  if (isXls) throw new Refusal("this is a binary Office file, such as an xls workbook: save it as CSV");
}

/** The body that formats read. */
export function unpack(body: Uint8Array): Uint8Array {
  if (body.length > MAX_MESSAGE_BYTES) throw tooLarge("the message", MAX_MESSAGE_BYTES);
  const bytes = isGzip(body) ? decompress(body, "gzip") : body;
  refuseWorkbook(bytes);
  return bytes;
}

function hasZerosAt(bytes: Uint8Array, parity: number): boolean {
  return bytes.length >= 12 && bytes.subarray(0, 12).every((byte, index) => (byte === 0) === (index % 2 === parity));
}

/** The encoding that the first bytes or the input settle. Without one, text is UTF-8 if all of it is valid as such. */
export function knownEncoding(bytes: Uint8Array, stated: string | undefined): string | undefined {
  if (bytes[0] === 0xef && bytes[1] === 0xbb && bytes[2] === 0xbf) return "utf-8";
  if (bytes[0] === 0xff && bytes[1] === 0xfe) return "utf-16le";
  if (bytes[0] === 0xfe && bytes[1] === 0xff) return "utf-16be";
  if (stated) return stated;
  if (bytes[1] === 0 && hasZerosAt(bytes, 1)) return "utf-16le";
  return bytes[0] === 0 && hasZerosAt(bytes, 0) ? "utf-16be" : undefined;
}

function decode(bytes: Uint8Array, encoding: string | undefined): string {
  if (encoding) return textDecoder(encoding).decode(bytes);
  try {
    return strictUtf8.decode(bytes);
  } catch {
    return textDecoder(FALLBACK_ENCODING).decode(bytes);
  }
}

/** Cuts the NULs that a C buffer or a preallocated file ends with, and the end-of-file mark of DOS. */
export function withoutPadding(text: string): string {
  let end = text.length;
  while (end > 0 && text.charCodeAt(end - 1) === 0) end--;
  if (end > 1 && text.charCodeAt(end - 1) === 0x1a && text.charCodeAt(end - 2) === 0x0a) end--;
  return end === text.length ? text : text.slice(0, end);
}

/** A lone CR ends a line only in text that has no LF, as old Macs and some instruments write it. */
export function lineEndOf(text: string): "\n" | "\r" {
  return text.includes("\n") || !text.includes("\r") ? "\n" : "\r";
}

export function readText(bytes: Uint8Array, encoding: string | undefined): string {
  const text = withoutPadding(decode(bytes, knownEncoding(bytes, encoding)));
  return text.includes("\r") ? text.replaceAll("\r\n", "\n") : text;
}

export function splitLines(text: string): string[] {
  return text.split(lineEndOf(text));
}

export function isBlank(text: string): boolean {
  return text.trim() === "";
}
