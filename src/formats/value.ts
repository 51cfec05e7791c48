// The whole body as one attribute: as bare text, or untouched in base64.
import { isUtf8 } from "node:buffer";
import type { Value } from "../event/event.ts";
import { Refusal } from "../event/message.ts";
import { type DecodeContext, NO_FIELDS } from "./context.ts";
import type { Format } from "./format.ts";
import { TEXT_OPTIONS, TIME_OPTIONS } from "./input-options.ts";
import { captureNames } from "./match.ts";
import { isBlank, statedEncoding } from "./text.ts";
import { base64 } from "./values.ts";

const SAMPLE_LENGTH = 4096;

const nameIn = (context: DecodeContext) => context.template("attribute") || "value";

function add(value: Value, context: DecodeContext): void {
  const entityId = context.entityId(NO_FIELDS);
  context.add(entityId, context.entityType(NO_FIELDS), context.queryTime(entityId), [{ name: nameIn(context), value }]);
}

/** Text has few control characters, and only a string in a C buffer ends in NULs. `text` is without those. */
function isBinary(text: string, bytes: Uint8Array, { message, input }: DecodeContext): boolean {
  const sample = text.slice(0, SAMPLE_LENGTH);
  const count = (pattern: RegExp) => sample.match(pattern)?.length ?? 0;
  if (/^[ -~]+$/.test(sample) && !isBlank(sample)) return false;
  if (sample[0] === "\0" || count(/[^\P{Cc}\0\t\r\n]/gu) > sample.length / 10) return true;
  const isPadded = bytes.at(-1) === 0;
  if (isPadded && (isBlank(sample) || sample.includes("\0"))) return true;
  // Any bytes pass for Windows-1252, so text that is only taken for that has to be mostly ASCII.
  return !isUtf8(bytes) && !statedEncoding(message, input.options.encoding) && count(/[ -~]/g) <= sample.length / 2;
}

export const value: Format = {
  name: "value",
  uses: [...TIME_OPTIONS, ...TEXT_OPTIONS, "attribute", "keepText"],
  fitsInput: ({ attribute, match }) => attribute !== undefined || captureNames(match).includes("attribute"),
  *readText(text, context, bytes) {
    if (isBinary(text, bytes, context)) {
      throw new Refusal('this is binary data, not text: set "format" to "bytes", or set "encoding"');
    }
    if (isBlank(text)) return;
    add(yield* context.bareInSteps(nameIn(context), text), context);
  },
};

export const bytes: Format = {
  name: "bytes",
  uses: [...TIME_OPTIONS, "attribute"],
  readRaw(body, context) {
    if (body.length > 0) add(base64(body), context);
  },
};
