// Which format `auto` means for a message.

import { type Message, Refusal } from "../event/message.ts";
import { startsLikeCbor } from "./cbor.ts";
import { FILE_HEADERS, fileHeader } from "./conventions.ts";
import { looksLikeForm } from "./form.ts";
import { holdsPoint, isLineProtocol } from "./line-protocol.ts";
import { linesAhead } from "./lines.ts";
import { FORMATS, type Format } from "./options.ts";
import type { Scope } from "./scope.ts";
import { isBlank, splitLines } from "./text.ts";

export const SPARKPLUG_NAMESPACE = "spBv1.0";

const JSON_START = /^(?:\[\s*)?\{\s*(?:"|$)|^\[\s*$/;

const BY_CONTENT_TYPE = new Map<string | undefined, Format>([
  ["application/senml+json", "senml"],
  ["application/senml+cbor", "senml"],
  ["application/cbor", "json"],
  ["text/csv", "csv"],
]);

function contentType({ headers }: Message): string | undefined {
  return headers?.["content-type"]?.split(";", 1)[0]?.trim().toLowerCase();
}

export function isCbor(message: Message, bytes: Uint8Array): boolean {
  return startsLikeCbor(bytes) || (contentType(message)?.endsWith("cbor") ?? false);
}

/** What the input, the content type or the address says. Still `auto` when only the body can tell. */
export function statedFormat({ input, message }: Scope): Format {
  const { format, columns, delimiter } = input.options;
  if (format !== "auto") return format;
  const byHeader =
    message.headers && (BY_CONTENT_TYPE.get(contentType(message)) ?? fileHeader(message, FILE_HEADERS.format, FORMATS));
  if (byHeader) return byHeader;
  if (message.kind === "file" && /\.csv(?:\.gz)?$/i.test(message.address)) return "csv";
  if (message.kind === "topic" && message.address.startsWith(`${SPARKPLUG_NAMESPACE}/`)) return "sparkplug";
  if (input.templates.attribute) return "value";
  return columns || delimiter ? "csv" : "auto";
}

export function refuseBinary(lines: readonly string[]): void {
  const sample = lines.slice(0, 20).join("\n").slice(0, 2000);
  const controls = sample.match(/[^\P{Cc}\t\r\n]/gu)?.length ?? 0;
  if (controls > 8 && controls > sample.length / 20) throw new Refusal('this is binary data, not text: check "format"');
}

/** Gives `auto` for JSON, whose shape decides later. The start of a long text is enough. */
export function formatOfText(text: string, message: Message, bytes: Uint8Array): Format {
  if (text[0] === "{" || /^\s*[[{]/.test(text)) return "auto";
  const lines = [...linesAhead(splitLines(text), 0)].filter((line) => !isBlank(line));
  const first = lines.find(holdsPoint);
  if (first !== undefined && isLineProtocol(first)) return "line-protocol";
  // JSON after a comment or a damaged line must not pass for CSV.
  if (JSON_START.test(lines.slice(1).find((line) => !/^\s*(?:#|\/\/)/.test(line)) ?? "")) return "auto";
  if (lines.length > 1) return "csv";
  if (text.includes("|")) return "ultralight";
  if (contentType(message) === "application/x-www-form-urlencoded" && looksLikeForm(text.trim())) return "form";
  const advice = startsLikeCbor(bytes)
    ? 'if it is CBOR, set "format" to "json" or "senml"'
    : 'set "format", or for a bare value capture {attribute} in "match"';
  throw new Refusal(`the body is not JSON, line protocol, UltraLight or CSV: ${advice}`);
}
