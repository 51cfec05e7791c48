import { isValueObject } from "../event/json.ts";
import { Convention } from "./conventions.ts";
import { chooseInput, compileInput } from "./input.ts";
import { readJson } from "./json.ts";
import { invalidJson, readLooseJsonIfValid, spellingIn } from "./json-text.ts";
import type { Decoder, Message } from "./message.ts";
import { isNgsiEnvelope, readNgsi } from "./ngsi/ngsi.ts";
import type { InputOptions } from "./options.ts";
import { Scope } from "./scope.ts";
import { isBlank, readText, unpack } from "./text.ts";

export async function createDecoder(
  options: readonly InputOptions[],
  kind: Message["kind"],
  _state: ReadonlyMap<string, string>,
): Promise<Decoder> {
  const inputs = options.map((input) => compileInput(input, kind));
  return {
    decode(message, arrival) {
      const matched = chooseInput(inputs, message);
      const { ignore, format, encoding, dateOrder, decimalMark } = matched.input.options;
      if (ignore) return { readings: [] };
      const conventions = { dateOrder: new Convention(dateOrder), decimalMark: new Convention(decimalMark) };
      const scope = new Scope(matched, message, arrival, conventions);
      const text = readText(unpack(message.body), encoding);
      if (isBlank(text)) return { readings: [] };
      const document = readLooseJsonIfValid(text);
      if (document === undefined) throw invalidJson(text);
      if (format === "ngsi" || (isValueObject(document) && isNgsiEnvelope(document))) readNgsi(document, scope);
      else readJson(document, scope, spellingIn(text));
      return { readings: scope.readings };
    },
  };
}
