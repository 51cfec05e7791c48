import { BoundedCache } from "../base/cache.ts";
import { type Arrival, asRefusal, type Decoded, type Decoder, type Message } from "../event/message.ts";
import { openCodec } from "./codec/codec.ts";
import type { ExplainedArrival, ExplainedReading } from "./context.ts";
import { Decoding, type StatefulReaders } from "./decoding.ts";
import { auto } from "./detect.ts";
import { chooseInput, compileInput, type Input, type Matched } from "./input.ts";
import type { InputOptions } from "./input-options.ts";
import { REGISTRY } from "./registry.ts";
import { isGzip, isZip } from "./text.ts";

/** A smaller body is read in one go. `fields.records` repeats an envelope, and so can make far more of a small one. */
const SLICED_ABOVE_BYTES = 2 ** 14;
const SLICED_WITH_RECORDS_ABOVE_BYTES = 2 ** 12;

const KNOWN_TOPICS_BYTES = 3_000_000;

/** Cached by topic. A device's captures are then the same string objects each time, which later map look-ups hash once. */
function inputChooser(inputs: readonly Input[]): (message: Message) => Matched {
  const known = new BoundedCache<Matched>(KNOWN_TOPICS_BYTES, 250);
  return (message) => {
    if (message.kind !== "topic") return chooseInput(inputs, message);
    return known.get(message.address) ?? known.add(message.address, chooseInput(inputs, message));
  };
}

async function* refusingOnly(start: () => AsyncIterable<Decoded>): AsyncGenerator<Decoded> {
  try {
    yield* start();
  } catch (error) {
    throw asRefusal(error);
  }
}

/** All the readings of a message of any size, each with where its time came from. */
export async function explainReadings(
  decoder: Decoder,
  message: Message,
  receivedAtMs: number,
): Promise<ExplainedReading[]> {
  const arrival: ExplainedArrival = { receivedAtMs, explains: true };
  const slices = await Array.fromAsync(decoder.slices?.(message, arrival) ?? [decoder.decode(message, arrival)]);
  return slices.flatMap(({ readings }) => readings);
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
  const slicedAbove = options.some(({ fields }) => fields.records)
    ? SLICED_WITH_RECORDS_ABOVE_BYTES
    : SLICED_ABOVE_BYTES;
  const packers = [...stateful.keys()].flatMap((format) => format.stateful ?? []);
  const open = (message: Message, arrival: Arrival) => new Decoding(inputFor(message), message, arrival, stateful);
  const isPacked = (body: Uint8Array) => packers.some((one) => one.isPacked(body));
  const slicesOf = (message: Message, arrival: Arrival) => refusingOnly(() => open(message, arrival).slices());
  const decoder: Decoder = {
    decode(message, arrival) {
      try {
        return open(message, arrival).whole();
      } catch (error) {
        throw asRefusal(error);
      }
    },
    slices(message, arrival) {
      const { body } = message;
      const isSmall = body.length <= slicedAbove && !isGzip(body) && !isZip(body);
      return isSmall && (packers.length === 0 || !isPacked(body)) ? undefined : slicesOf(message, arrival);
    },
  };
  statefulReadersOf.set(decoder, stateful);
  return decoder;
}
