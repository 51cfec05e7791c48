import { BoundedCache } from "../base/cache.ts";
import { type Arrival, asRefusal, type Decoded, type Decoder, type Message, Refusal } from "../event/message.ts";
import { readBody } from "./body.ts";
import { openCodec } from "./codec/codec.ts";
import { holdsUplinks, readFrame } from "./codec/frames.ts";
import { DecodeContext } from "./context.ts";
import { conventionsOf, FILE_HEADERS, missedConventions } from "./conventions.ts";
import { auto, statedFormat } from "./detect.ts";
import type { Format, StatefulReader } from "./format.ts";
import { chooseInput, compileInput, type Input, type Matched } from "./input.ts";
import type { InputOptions } from "./input-options.ts";
import { REGISTRY } from "./registry.ts";
import { unpack } from "./text.ts";

type StatefulReaders = Map<Format, StatefulReader>;

function decodeMatched(matched: Matched, message: Message, arrival: Arrival, stateful: StatefulReaders): Decoded {
  const keptIn = message.kind === "file" && message.headers?.[FILE_HEADERS.keptIn];
  if (keptIn) throw new Refusal(`the file is in "${keptIn}", not in its dead letter: move it back to read it again`);
  const conventions = conventionsOf(matched.input.options, message);
  let context = new DecodeContext(matched, message, arrival, conventions);
  const { codec, options } = matched.input;
  if (codec && !holdsUplinks(message.body, options.format)) {
    readFrame(codec, matched.captures, context);
    return { readings: context.readings };
  }
  const bytes = unpack(message.body);
  const format = statedFormat(context);
  if (format.stateful) {
    const state = bytes.length > 0 ? stateful.get(format)?.read(bytes, context) : undefined;
    return { readings: context.readings, state };
  }
  readBody(bytes, format, context);
  // Each round settles at least one of the two conventions.
  for (let missed = missedConventions(conventions); missed.length > 0; missed = missedConventions(conventions)) {
    for (const convention of missed) convention.settle();
    context = new DecodeContext(matched, message, arrival, conventions);
    readBody(bytes, format, context);
  }
  return { readings: context.readings };
}

const KNOWN_TOPICS_BYTES = 3_000_000;

/** Cached by topic. A device's captures are then the same string objects each time, which later map look-ups hash once. */
function inputChooser(inputs: readonly Input[]): (message: Message) => Matched {
  const known = new BoundedCache<Matched>(KNOWN_TOPICS_BYTES, 250);
  return (message) => {
    if (message.kind !== "topic") return chooseInput(inputs, message);
    return known.get(message.address) ?? known.add(message.address, chooseInput(inputs, message));
  };
}

const statefulReadersOf = new WeakMap<Decoder, StatefulReaders>();

/** It takes over what `predecessor` remembers, which may be more than `state` holds yet. */
export async function createDecoder(
  options: readonly InputOptions[],
  kind: Message["kind"],
  state: ReadonlyMap<string, string>,
  predecessor?: Decoder,
): Promise<Decoder> {
  const inputs = options.map((input) => compileInput(input, kind));
  for (const input of inputs) if (input.options.codec) input.codec = await openCodec(input.options.codec);
  const inputFor = inputChooser(inputs);
  const inherited = predecessor && statefulReadersOf.get(predecessor);
  const stateful: StatefulReaders = new Map();
  for (const format of REGISTRY) {
    const mayRead = (input: InputOptions) =>
      input.format === auto.name ? format.stateful?.mayFit(input.match, kind) : input.format === format.name;
    if (format.stateful && options.some(mayRead))
      stateful.set(format, inherited?.get(format) ?? (await format.stateful.load(state)));
  }
  const decoder: Decoder = {
    decode(message, arrival) {
      try {
        const matched = inputFor(message);
        return matched.input.options.ignore ? { readings: [] } : decodeMatched(matched, message, arrival, stateful);
      } catch (error) {
        throw asRefusal(error);
      }
    },
  };
  statefulReadersOf.set(decoder, stateful);
  return decoder;
}
