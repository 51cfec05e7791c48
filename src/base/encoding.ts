// From bytes to text, for messages, spooled files and the configuration alike.
import { isUtf8 } from "node:buffer";

const UTF8 = "utf-8";
/** The documented default for text that has no label and is not valid UTF-8. */
const LEGACY = "windows-1252";

export function textDecoder(label: string, fatal = false): TextDecoder {
  return new TextDecoder(label as typeof UTF8, { fatal });
}

export function isEncoding(label: string): boolean {
  try {
    return textDecoder(label).encoding !== "";
  } catch {
    return false;
  }
}

function hasZerosAt(bytes: Uint8Array, parity: number): boolean {
  if (bytes[parity] !== 0 || bytes.length < 12) return false;
  return bytes.subarray(0, 12).every((byte, index) => (byte === 0) === (index % 2 === parity));
}

/** The label that the first bytes or the user settle, if they do. */
function labelOfStart(bytes: Uint8Array, stated: string | undefined): string | undefined {
  if (bytes[0] === 0xef && bytes[1] === 0xbb && bytes[2] === 0xbf) return UTF8;
  if (bytes[0] === 0xff && bytes[1] === 0xfe) return "utf-16le";
  if (bytes[0] === 0xfe && bytes[1] === 0xff) return "utf-16be";
  return stated ?? (hasZerosAt(bytes, 1) ? "utf-16le" : hasZerosAt(bytes, 0) ? "utf-16be" : undefined);
}

const utf8Decoder = textDecoder(UTF8);

export function decodeText(bytes: Uint8Array, stated?: string): string {
  const label = labelOfStart(bytes, stated) ?? (isUtf8(bytes) ? UTF8 : LEGACY);
  return (label === UTF8 ? utf8Decoder : textDecoder(label)).decode(bytes);
}

/** The label that `decodeText` would choose for all the chunks together. */
export async function labelOfChunks(chunks: AsyncIterable<Uint8Array>, stated?: string): Promise<string> {
  let strict: TextDecoder | undefined;
  const goesOnValidly = (chunk?: Uint8Array) => {
    strict ??= textDecoder(UTF8, true);
    try {
      return strict.decode(chunk, { stream: chunk !== undefined }) !== undefined;
    } catch {
      return false;
    }
  };
  for await (const chunk of chunks) {
    const label = strict ? undefined : labelOfStart(chunk, stated);
    if (label || !goesOnValidly(chunk)) return label ?? LEGACY;
  }
  return goesOnValidly() ? UTF8 : LEGACY;
}
