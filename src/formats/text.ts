// From the bytes of a message to its text.

import { Buffer, isAscii } from "node:buffer";
import { gunzipSync, inflateSync } from "node:zlib";
import { decodeText, isEncoding, textDecoder } from "../base/encoding.ts";
import { errorCode, errorText } from "../base/errors.ts";
import { type Message, Refusal } from "../event/message.ts";
import { LOOKAHEAD_LINES, MAX_MESSAGE_BYTES, quoted, tooLarge } from "./limits.ts";

let latestType = { stated: "", plain: "" };

/** In lower case and without its parameters, or "". */
export function contentType({ headers }: Message): string {
  const stated = headers?.["content-type"] ?? "";
  if (stated !== latestType.stated) latestType = { stated, plain: stated.replace(/;.*/s, "").trim().toLowerCase() };
  return latestType.plain;
}

/** The input's `encoding`, else the charset of the content type. */
export function statedEncoding({ headers, body }: Message, encoding: string | undefined): string | undefined {
  const charset =
    encoding || !headers ? undefined : /;\s*charset\s*=\s*"?([^\s;"]+)/i.exec(headers["content-type"] ?? "")?.[1];
  // Libraries say these whatever they send, and the default for unlabelled text reads both.
  if (charset === undefined || /^(?:utf-?8|(?:us-)?ascii|binary)$/i.test(charset)) return encoding;
  if (isEncoding(charset)) return textDecoder(charset).encoding;
  if (isAscii(body)) return undefined;
  throw new Refusal(`the charset ${quoted(charset)} is unknown: set "encoding"`);
}

export function isZip(bytes: Uint8Array): boolean {
  return bytes[0] === 0x50 && bytes[1] === 0x4b && (bytes[2] === 3 || bytes[2] === 5) && bytes[3] === bytes[2] + 1;
}

export function isGzip(bytes: Uint8Array): boolean {
  return bytes[0] === 0x1f && bytes[1] === 0x8b;
}

export function damagedArchive(method: string, error: unknown): Refusal {
  return new Refusal(`the ${method} data is truncated or damaged: ${errorText(error)}`);
}

export function decompress(bytes: Uint8Array, method: "gzip" | "deflate", mostBytes = MAX_MESSAGE_BYTES): Uint8Array {
  try {
    return (method === "gzip" ? gunzipSync : inflateSync)(bytes, { maxOutputLength: mostBytes });
  } catch (error) {
    if (errorCode(error) === "ERR_BUFFER_TOO_LARGE") throw tooLarge("the decompressed message", mostBytes);
    throw damagedArchive(method, error);
  }
}

export function refuseWorkbook(bytes: Uint8Array): void {
  if (isZip(bytes)) throw new Refusal("this is a zip archive, such as an xlsx workbook: unpack it, or save it as CSV");
  const isXls = bytes[0] === 0xd0 && bytes[1] === 0xcf && bytes[2] === 0x11 && bytes[3] === 0xe0;
  if (isXls) throw new Refusal("this is a binary Office file, such as an xls workbook: save it as CSV");
}

/** The body that formats read. */
export function unpack(body: Uint8Array, mostBytes = MAX_MESSAGE_BYTES): Uint8Array {
  if (body.length > MAX_MESSAGE_BYTES) throw tooLarge("the message", MAX_MESSAGE_BYTES);
  const bytes = isGzip(body) ? decompress(body, "gzip", mostBytes) : body;
  refuseWorkbook(bytes);
  return bytes;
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

export function withPlainLineEnds(text: string): string {
  return text.includes("\r") ? text.replaceAll("\r\n", "\n") : text;
}

export function readText(bytes: Uint8Array, encoding: string | undefined): string {
  return withoutPadding(decodeText(bytes, encoding));
}

/** The first lines that are not blank. */
export function firstLines(text: string): string[] {
  const start = text.trimStart();
  return start.split(lineEndOf(start), LOOKAHEAD_LINES).filter((line) => !isBlank(line));
}

export function refuseXml(lines: readonly string[]): void {
  const isTag = (line: string) => /^\s*<[?!/]?[\w-]/.test(line) && line.trimEnd().endsWith(">");
  if (lines.length > 0 && lines.slice(0, 3).every(isTag)) {
    throw new Refusal("this is XML, which no format reads: have it sent as JSON, CBOR or CSV");
  }
}

export function splitLines(text: string): string[] {
  return withPlainLineEnds(text).split(lineEndOf(text));
}

export function isBlank(text: string): boolean {
  return text.trim() === "";
}

/** Beyond this, a loop over the bytes is many times faster than a replacement. */
const LONG_TEXT = 4096;

/** Gives the function that drops each `mark` before one of the `escapable` characters. They are all ASCII. */
export function unescaper(mark: "\\" | '"', escapable: string): (text: string) => string {
  const pattern = new RegExp(`\\${mark}([${escapable.replace("\\", "\\\\")}])`, "g");
  const [markByte, isEscapable] = [mark.charCodeAt(0), new Uint8Array(256)];
  for (const byte of Buffer.from(escapable)) isEscapable[byte] = 1;
  return (text) => {
    if (text.length < LONG_TEXT || !text.includes(mark)) return text.replace(pattern, "$1");
    const bytes = Buffer.from(text);
    let end = 0;
    for (let at = 0; at < bytes.length; at++) {
      if (bytes[at] === markByte && isEscapable[bytes[at + 1] ?? 0]) at++;
      bytes[end++] = bytes[at] as number;
    }
    return bytes.toString("utf8", 0, end);
  };
}

export function hasOddCount(text: string, character: string): boolean {
  const [code, first] = [character.charCodeAt(0), text.indexOf(character)];
  let isOdd = false;
  for (let at = first; at >= 0 && at < text.length; at++) if (text.charCodeAt(at) === code) isOdd = !isOdd;
  return isOdd;
}
