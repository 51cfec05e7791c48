// The whole body as one attribute.
import { NO_FIELDS } from "./context.ts";
import type { Format } from "./format.ts";
import { isBlank } from "./text.ts";
import { bareValue } from "./values.ts";

export const value: Format = {
  name: "value",
  fitsInput: ({ templates }) => templates.attribute !== undefined,
  readText(text, context) {
    if (isBlank(text)) return;
    const entityId = context.entityId(NO_FIELDS);
    const attribute = { name: context.template("attribute") || "value", value: bareValue(text) };
    context.add(entityId, context.entityType(NO_FIELDS), context.queryTime(entityId), [attribute]);
  },
};
