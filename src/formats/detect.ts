// Which format `auto` means for a message.
import { isValueObject } from "../event/json.ts";
import { type Message, Refusal } from "../event/message.ts";
import { startsLikeCbor } from "./cbor.ts";
import type { DecodeContext } from "./context.ts";
import { FILE_HEADERS } from "./conventions.ts";
import type { Format } from "./format.ts";
import { json } from "./json.ts";
import { linesAhead } from "./lines.ts";
import { REGISTRY } from "./registry.ts";
import { contentType, isBlank, splitLines } from "./text.ts";

const JSON_START = /^(?:\[\s*)?\{\s*(?:"|$)|^\[\s*$/;

/** Goes by the shape of each JSON document. */
export const auto: Format = {
  name: "auto",
  readDocument(document, context, spell) {
    const first = Array.isArray(document) ? document[0] : document;
    const fitting =
      isValueObject(first) && BY_SHAPE.find((one) => one.fitsDocument?.(first, first !== document, context.input));
    (fitting || json).readDocument?.(document, context, spell);
  },
};

export const BY_NAME = new Map([auto, ...REGISTRY].map((format) => [format.name, format]));
const BY_CONTENT_TYPE = new Map(REGISTRY.flatMap((format) => format.contentTypes?.map((type) => [type, format]) ?? []));
const BY_ADDRESS = REGISTRY.filter((format) => format.fitsAddress);
const BY_INPUT = REGISTRY.filter((format) => format.fitsInput);
const BY_SHAPE = REGISTRY.filter((format) => format.fitsDocument);

function formatOfHeaders(message: Message): Format | undefined {
  const ofFile = message.kind === "file" ? message.headers?.[FILE_HEADERS.format] : undefined;
  return BY_CONTENT_TYPE.get(contentType(message)) ?? BY_NAME.get(ofFile ?? "");
}

/** What the input, the content type or the address says. Still `auto` when only the body can tell. */
export function statedFormat({ input, message }: DecodeContext): Format {
  if (input.options.format !== auto.name) return BY_NAME.get(input.options.format) ?? auto;
  return (
    (message.headers && formatOfHeaders(message)) ??
    BY_ADDRESS.find((format) => format.fitsAddress?.(message)) ??
    BY_INPUT.find((format) => format.fitsInput?.(input)) ??
    auto
  );
}

/** Gives `auto` for JSON, whose shape decides later. The start of a long text is enough. */
export function formatOfText(text: string, message: Message, bytes: Uint8Array): Format {
  if (text[0] === "{" || /^\s*[[{]/.test(text)) return auto;
  const lines = [...linesAhead(splitLines(text), 0)].filter((line) => !isBlank(line));
  // JSON after a comment or a damaged line must not pass for CSV.
  if (JSON_START.test(lines.slice(1).find((line) => !/^\s*(?:#|\/\/)/.test(line)) ?? "")) return auto;
  const fitting = REGISTRY.find((format) => format.fitsText?.(lines, message));
  if (fitting) return fitting;
  const advice = startsLikeCbor(bytes)
    ? 'if it is CBOR, set "format" to "json" or "senml"'
    : 'set "format", or for a bare value capture {attribute} in "match"';
  throw new Refusal(`the body is not JSON, line protocol, UltraLight or CSV: ${advice}`);
}
