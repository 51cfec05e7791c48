// The schema of an input, with the checks that span several options.
import * as v from "valibot";
import { BY_NAME } from "./detect.ts";
import { inputEntries, TEMPLATES } from "./input-options.ts";
import { captureNames } from "./match.ts";
import { parseTemplate } from "./template.ts";

export { DECIMAL_MARKS, type InputOptions } from "./input-options.ts";

export const FORMATS = [...BY_NAME.keys()];
const BUILT_IN_NAMES = ["topic", "clientId", "user"];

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
      if (options.fields.records && options.fields.readings) complain("fields", '"records" or "readings", not both');
    }),
  );
}

/** One input of a source of topics or paths. */
export const inputOptions = inputSchema(false);
/** One input of a source of files. */
export const fileInputOptions = inputSchema(true);
