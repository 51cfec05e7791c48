// Which format `auto` means for a message.
import { isValueObject } from "../event/json.ts";
import { type Message, Refusal } from "../event/message.ts";
import { startsLikeCbor } from "./cbor.ts";
import { fileHeader } from "./conventions.ts";
import type { Format } from "./format.ts";
import type { Input } from "./input.ts";
import { FORMAT_OPTIONS, type InputOptions } from "./input-options.ts";
import { json } from "./json.ts";
import { REGISTRY } from "./registry.ts";
import { DONE, isList, LongList } from "./steps.ts";
import { contentType, firstLines, refuseXml } from "./text.ts";

const JSON_START = /^(?:\[\s*)?\{\s*(?:"|$)|^\[\s*$/;

/** Goes by the shape of each JSON document. */
export const auto: Format = {
  name: "auto",
  uses: FORMAT_OPTIONS,
  readsWorkbooks: true,
  readDocument(document, context, spell) {
    const isInArray = isList(document);
    const first = document instanceof LongList ? document.first : Array.isArray(document) ? document[0] : document;
    const fitting = isValueObject(first) && BY_SHAPE.find((one) => one.fitsDocument?.(first, isInArray, context.input));
    return (fitting || json).readDocument?.(document, context, spell) ?? DONE;
  },
  readEnvelope: (envelope, context) =>
    BY_SHAPE.find((one) => one.fitsDocument?.(envelope.head, false, context.input))?.readEnvelope?.(envelope, context),
};

export const BY_NAME = new Map([auto, ...REGISTRY].map((format) => [format.name, format]));
const BY_CONTENT_TYPE = new Map(REGISTRY.flatMap((format) => format.contentTypes?.map((type) => [type, format]) ?? []));
const BY_ADDRESS = REGISTRY.filter((format) => format.fitsAddress);
const BY_SHAPE = REGISTRY.filter((format) => format.fitsDocument);

const formatsOfInputs = new WeakMap<InputOptions, Format>();

/** The format that an input names, or that its other options imply. */
export function formatOfInput(options: InputOptions): Format {
  let format = formatsOfInputs.get(options);
  if (!format) {
    const implied = options.format === auto.name && REGISTRY.find((one) => one.fitsInput?.(options));
    format = implied || (BY_NAME.get(options.format) ?? auto);
    formatsOfInputs.set(options, format);
  }
  return format;
}

/** What the input, the content type or the address says. Still `auto` when only the body can tell. */
export function statedFormat({ options }: Input, message: Message): Format {
  if (options.format !== auto.name) return formatOfInput(options);
  return (
    (message.headers &&
      (BY_CONTENT_TYPE.get(contentType(message)) ?? BY_NAME.get(fileHeader(message, "format") ?? ""))) ??
    BY_ADDRESS.find((format) => format.fitsAddress?.(message)) ??
    formatOfInput(options)
  );
}

/** Gives `auto` for JSON, whose shape decides later. The start of a long text is enough. */
export function formatOfText(text: string, message: Message, bytes: Uint8Array): Format {
  if (text[0] === "{" || /^\s*(?:[[{]|"\[?\{\\")/.test(text)) return auto;
  const lines = firstLines(text);
  refuseXml(lines);
  // JSON after a comment or a damaged line must not pass for CSV.
  if (JSON_START.test(lines.slice(1).find((line) => !/^\s*(?:#|\/\/)/.test(line)) ?? "")) return auto;
  const fitting = REGISTRY.find((format) => format.fitsText?.(lines, message));
  if (fitting) return fitting;
  const advice = startsLikeCbor(bytes)
    ? 'if it is CBOR, set "format" to "json" or "senml"'
    : 'set "format", or for a bare value capture {attribute} in "match"';
  throw new Refusal(`the body is not JSON, line protocol, UltraLight or CSV: ${advice}`);
}
