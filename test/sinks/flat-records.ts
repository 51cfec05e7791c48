// Reads back what the sinks with flat records wrote, by the rules in their docs.
import { parseJson } from "../../src/event/json.ts";

export const percentDecoded = (name: string) =>
  name.replace(/%u(D[\dA-F]{3})|%([\dA-F]{2})/g, (_all, unit, byte) =>
    String.fromCharCode(Number.parseInt(unit ?? byte, 16)),
  );

/** `held` has the `[name, value]` of each field. */
export function withExtra(held: [string, unknown][], extra?: string | null) {
  const rest = Object.entries(parseJson(extra || "{}")).filter(([, entry]) => "value" in entry);
  return Object.fromEntries([...held, ...rest.map(([name, { value }]) => [name, value])]);
}

/** Text that no compression shrinks much. */
export const noise = (bytes: number) => Buffer.from(crypto.getRandomValues(new Uint8Array(bytes))).toString("base64");
