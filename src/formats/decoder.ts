import { BoundedCache } from "../base/cache.ts";
import { type Arrival, asRefusal, type Decoded, type Decoder, type Message, Refusal } from "../event/message.ts";
import { readBody } from "./body.ts";
import { conventionsOf, FILE_HEADERS, missedConventions } from "./conventions.ts";
import { SPARKPLUG_NAMESPACE, statedFormat } from "./detect.ts";
import { chooseInput, compileInput, type Input, type Matched } from "./input.ts";
import { subscriptionFilter } from "./match.ts";
import type { InputOptions } from "./options.ts";
import { Scope } from "./scope.ts";
import type { Sparkplug } from "./sparkplug/sparkplug.ts";
import { unpack } from "./text.ts";

function mayReadSparkplug({ format, match }: InputOptions, kind: Message["kind"]): boolean {
  const [firstLevel = ""] = subscriptionFilter(match).split("/");
  const mayCover = kind === "topic" && ["#", "+", SPARKPLUG_NAMESPACE].includes(firstLevel);
  return format === "sparkplug" || (format === "auto" && mayCover);
}

function decodeMatched(matched: Matched, message: Message, arrival: Arrival, sparkplug?: Sparkplug): Decoded {
  const keptIn = message.kind === "file" && message.headers?.[FILE_HEADERS.keptIn];
  if (keptIn) throw new Refusal(`the file is in "${keptIn}", not in its dead letter: move it back to read it again`);
  const bytes = unpack(message.body);
  const conventions = conventionsOf(matched.input.options, message);
  let scope = new Scope(matched, message, arrival, conventions);
  const format = statedFormat(scope);
  if (format === "sparkplug" && sparkplug) {
    const state = bytes.length > 0 ? sparkplug.read(bytes, scope) : undefined;
    return { readings: scope.readings, state };
  }
  readBody(bytes, format, scope);
  // Each round settles at least one of the two conventions.
  for (let missed = missedConventions(conventions); missed.length > 0; missed = missedConventions(conventions)) {
    for (const convention of missed) convention.settle();
    scope = new Scope(matched, message, arrival, conventions);
    readBody(bytes, format, scope);
  }
  return { readings: scope.readings, memo: matched };
}

const KNOWN_TOPICS_BYTES = 3_000_000;

/** A device keeps to its topic. Its names are then the same strings each time, which makes every later look-up cheap. */
function inputChooser(inputs: readonly Input[]): (message: Message) => Matched {
  const known = new BoundedCache<Matched>(KNOWN_TOPICS_BYTES, 250);
  return (message) => {
    if (message.kind !== "topic") return chooseInput(inputs, message);
    return known.get(message.address) ?? known.add(message.address, chooseInput(inputs, message));
  };
}

const sparkplugOf = new WeakMap<Decoder, Sparkplug>();

/** It takes over what `predecessor` remembers, which may be more than `state` holds yet. */
export async function createDecoder(
  options: readonly InputOptions[],
  kind: Message["kind"],
  state: ReadonlyMap<string, string>,
  predecessor?: Decoder,
): Promise<Decoder> {
  const inputFor = inputChooser(options.map((input) => compileInput(input, kind)));
  const needsSparkplug = options.some((input) => mayReadSparkplug(input, kind));
  const inherited = predecessor && sparkplugOf.get(predecessor);
  const sparkplug = needsSparkplug
    ? (inherited ?? new (await import("./sparkplug/sparkplug.ts")).Sparkplug(state))
    : undefined;
  const decoder: Decoder = {
    decode(message, arrival) {
      try {
        const matched = inputFor(message);
        return matched.input.options.ignore ? { readings: [] } : decodeMatched(matched, message, arrival, sparkplug);
      } catch (error) {
        throw asRefusal(error);
      }
    },
  };
  if (sparkplug) sparkplugOf.set(decoder, sparkplug);
  return decoder;
}
