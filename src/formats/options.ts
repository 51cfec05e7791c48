// The schema of an input, with the checks that span several options.
import * as v from "valibot";
import { auto, BY_NAME, formatOfInput } from "./detect.ts";
import { FORMAT_OPTIONS, type FormatOption, type InputOptions, inputEntries, TEMPLATES } from "./input-options.ts";
import { captureNames } from "./match.ts";
import { parseTemplate } from "./template.ts";

export { DECIMAL_MARKS, type InputOptions } from "./input-options.ts";

export const FORMATS = [...BY_NAME.keys()];
const BUILT_IN_NAMES = ["topic", "clientId", "user"];

/** Whether a setting is one that the first release did not take. For the others, having no effect is only a warning. */
function isStrict(key: FormatOption, value: unknown): boolean {
  const newValues: Partial<Record<FormatOption, unknown>> = {
    flatten: "all",
    dateOrder: "ymd",
    delimiter: "spaces",
    "fields.time": false,
  };
  return (
    ["notBefore", "keepText", "keepEmptyType", "headerLine", "sheet", "fields.pairs"].includes(key) ||
    value === newValues[key]
  );
}

/** The options of an input that are set, and that its format makes no use of. */
export function unusedOptions(options: InputOptions) {
  const format = formatOfInput(options);
  if (format === auto || options.codec) return [];
  const settings = new Map<string, unknown>([
    ...Object.entries(options),
    ...Object.entries(options.fields).map(([key, value]) => [`fields.${key}`, value] as const),
  ]);
  if (options.timeZone === "UTC") settings.delete("timeZone");
  if (!options.flatten) settings.delete("flatten");
  // In any format, it shields text from a stated decimal mark.
  if (options.decimalMark) settings.delete("keepText");
  return FORMAT_OPTIONS.filter((key) => settings.get(key) !== undefined && !format.uses.includes(key)).map((key) => ({
    key,
    isMistake: isStrict(key, settings.get(key)),
    cause: `has no effect on the format "${format.name}"`,
  }));
}

function inputSchema(isFileName: boolean) {
  const input = v.strictObject(inputEntries(isFileName, FORMATS));
  return v.pipe(
    input,
    v.rawCheck(({ dataset, addIssue }) => {
      if (!dataset.typed) return;
      const options = dataset.value;
      const complain = (key: keyof typeof options, message: string) => {
        const value = options[key];
        addIssue({ message, input: value, path: [{ type: "object", origin: "value", input: options, key, value }] });
      };
      const known = [...new Set([...captureNames(options.match), ...BUILT_IN_NAMES])];
      for (const key of TEMPLATES) {
        if (parseTemplate(options[key] ?? "")?.names.some((name) => !known.includes(name))) {
          complain(key, `a template that uses only ${known.map((name) => `{${name}}`).join(", ")}`);
        }
      }
      for (const { key, isMistake, cause } of unusedOptions(options)) {
        if (isMistake)
          complain(key.startsWith("fields.") ? "fields" : (key as keyof typeof options), `no "${key}", which ${cause}`);
      }
      if (options.fields.records && options.fields.pairs) complain("fields", '"pairs" with "readings", not "records"');
      else if (options.fields.records && options.fields.readings)
        complain("fields", '"records" or "readings", not both');
    }),
  );
}

/** One input of a source of topics or paths. */
export const inputOptions = inputSchema(false);
/** One input of a source of files. */
export const fileInputOptions = inputSchema(true);
