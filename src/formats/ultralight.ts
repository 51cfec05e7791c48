// The IoT Agent's UltraLight 2.0: `time|name|value|name|value#…`.

import { Refusal } from "../event/message.ts";
import type { Instant } from "../event/time.ts";
import { type DecodeContext, fieldValue, type Lookup, needsSteps } from "./context.ts";
import type { Format } from "./format.ts";
import { RECORD_OPTIONS } from "./input-options.ts";
import { quoted } from "./limits.ts";
import { EventList } from "./list.ts";
import type { Steps } from "./steps.ts";
import { hasOddCount } from "./text.ts";

/** Like `split`, but without holding the millions of parts that a large body can have. */
function* partsOf(text: string, separator: string): Generator<string, undefined> {
  for (let start = 0, end = 0; end >= 0; start = end + 1) {
    end = text.indexOf(separator, start);
    yield text.slice(start, end < 0 ? undefined : end).trim();
  }
}

const startsWithTime = (group: string) => !hasOddCount(group, "|");

function* pairsIn(group: string, hasTime: boolean): Generator<{ name: string; text: string }> {
  const tokens = partsOf(group, "|");
  if (hasTime) tokens.next();
  for (const name of tokens) {
    if (name === "") throw new Refusal(`the UltraLight group ${quoted(group)} has a pair without a name`);
    yield { name, text: tokens.next().value ?? "" };
  }
}

function* readGroup(group: string, context: DecodeContext, list: EventList): Steps {
  const hasTime = startsWithTime(group);
  const leading = hasTime ? partsOf(group, "|").next().value : undefined;
  if (leading && (leading === group || !context.times.looksLikeTime(leading))) {
    throw new Refusal(`the UltraLight group ${quoted(group)} has an incomplete pair: it takes name|value pairs`);
  }
  const { fields, usedPaths } = context.input;
  const lookUp: Lookup = (path) => pairsIn(group, hasTime).find(({ name }) => name === path)?.text;
  let event: [entityId: string, entityType: string, time: Instant | undefined] | undefined;
  for (const { name, text } of pairsIn(group, hasTime)) {
    if (usedPaths.includes(name)) continue;
    if (!event) {
      const entityId = context.entityId(lookUp);
      const stated = (fields.time && fieldValue(fields.time, lookUp)) || leading || undefined;
      event = [entityId, context.entityType(lookUp), context.time(stated, fields.time?.text ?? group, entityId)];
    }
    list.add(...event, {
      name,
      value: needsSteps(text) ? yield* context.bareInSteps(name, text) : context.bare(name, text),
    });
    if (context.isPauseDue(text.length)) yield;
  }
}

export const ultralight: Format = {
  name: "ultralight",
  uses: [...RECORD_OPTIONS, "keepText"],
  fitsText: (lines) => lines.length === 1 && lines.some((line) => line.includes("|")),
  *readText(text, context) {
    const list = new EventList(context);
    // An IoT Agent's devices may send their readings in the query parameter `d`.
    for (const group of partsOf(text.trim() || (context.query?.get("d") ?? ""), "#")) {
      if (group !== "") yield* readGroup(group, context, list);
      if (context.isPauseDue()) yield;
    }
    yield* list.close();
  },
};
