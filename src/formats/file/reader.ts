// Reads a file of any size into the same readings as the decoder would, but goes on past a bad line.
import { Buffer } from "node:buffer";
import { type Arrival, type Decoder, type Message, Refusal } from "../../event/message.ts";
import { holdsCbor, lineReaderFor } from "../body.ts";
import { DecodeContext } from "../context.ts";
import { Conventions } from "../conventions.ts";
import { csv } from "../csv/csv.ts";
import { createDecoder } from "../decoder.ts";
import { auto, formatOfText, statedFormat } from "../detect.ts";
import type { Format } from "../format.ts";
import { chooseInput, compileInput, type Input } from "../input.ts";
import type { InputOptions } from "../input-options.ts";
import { MAX_MESSAGE_BYTES, tooLarge } from "../limits.ts";
import { type LineReader, linesAhead, RecordCursor } from "../lines.ts";
import { isBlank, isZip } from "../text.ts";
import { WORKBOOK_BYTES, workbookAsCsv } from "../workbook/workbook.ts";
import {
  type FileBytes,
  fileOfBytes,
  HUGE_LINE,
  type LineChunks,
  lineChunksOf,
  STREAMING_BYTES,
  streamingBytes,
} from "./chunks.ts";
import { type Batch, batchesOf, type Entry, isAfter, type Position, START } from "./entries.ts";

/** A file with more entries than this is not held while it is judged, but read again. */
const MAX_HELD_ENTRIES = 10_000;

function openLines(
  lines: readonly string[],
  stated: Format,
  file: FileBytes,
  context: DecodeContext,
): LineReader | undefined {
  if (holdsCbor(file.head, stated, context)) return undefined;
  const mayBeOther = stated === auto && lines.find((line) => !isBlank(line))?.[0] !== "{";
  const format = mayBeOther ? formatOfText([...linesAhead(lines, 0)].join("\n"), context.message, file.head) : stated;
  return lineReaderFor(format, lines, context);
}

/** The entries of a first pass, of which nothing is stored until the file's end has been seen. */
class Trial {
  /** Undefined once there are too many to hold. */
  batches: Batch[] | undefined = [];
  private good = 0;
  private bad = 0;
  private firstRefusal: Refusal | undefined;

  add(batch: Batch): void {
    for (const entry of batch.entries) {
      if ("reading" in entry) this.good++;
      else if (this.bad++ === 0) this.firstRefusal = entry.refusal;
    }
    if (this.good + this.bad > MAX_HELD_ENTRIES) this.batches = undefined;
    if (batch.entries.length > 0 || batch.ending) this.batches?.push(batch);
  }

  async *hold(batches: AsyncIterable<Batch>): AsyncGenerator<Batch> {
    for await (const batch of batches) {
      this.add(batch);
      yield { entries: [], needsBytes: batch.needsBytes };
    }
  }

  /** If most rows do not fit the header, the few that do are no evidence that it is the right one. */
  refuseIfMostlyBad(): void {
    const { good, bad, firstRefusal } = this;
    if (!firstRefusal || bad <= good) return;
    if (good === 0) throw firstRefusal;
    const advice = `${bad} of its ${good + bad} rows can't be read, so none is stored: see "headerLine"`;
    throw new Refusal(`${firstRefusal.message}; ${advice}`);
  }
}

/** Gives each entry once, however many passes meet it. */
class Sieve {
  constructor(private done: Position) {}

  get isAtStart(): boolean {
    return this.done.line === START.line;
  }

  /** Throws for a file that has only bad lines at its start. */
  newPart(batch: Batch): Batch {
    const entries = batch.entries.filter((entry) => isAfter(entry, this.done));
    const [first] = entries;
    if (this.isAtStart && first && "refusal" in first && entries.every((entry) => "refusal" in entry))
      throw first.refusal;
    this.done = entries.at(-1) ?? this.done;
    return { ...batch, entries };
  }
}

async function* passThrough(chunks: LineChunks, cursor: RecordCursor, context: DecodeContext): AsyncGenerator<Batch> {
  let hasHugeLine = false;
  for await (const chunk of chunks()) {
    if (chunk === HUGE_LINE) {
      hasHugeLine = true;
      yield { entries: [], needsBytes: 3 * MAX_MESSAGE_BYTES };
      continue;
    }
    cursor.push(chunk);
    if (cursor.isOnePiece) return;
    yield* batchesOf(cursor, context);
    if (hasHugeLine) yield { entries: [], needsBytes: STREAMING_BYTES };
    hasHugeLine = false;
  }
}

async function wholeBytes(file: FileBytes): Promise<Uint8Array> {
  if (file.size > MAX_MESSAGE_BYTES) throw tooLarge("a file that has no record on each line", MAX_MESSAGE_BYTES);
  return file.head.length === file.size ? file.head : Buffer.concat(await Array.fromAsync(file.chunks()));
}

export class FileReader {
  private constructor(
    private readonly inputs: readonly Input[],
    private readonly decoder: Decoder,
  ) {}

  static async create(options: readonly InputOptions[]): Promise<FileReader> {
    const inputs = options.map((input) => compileInput(input, "file"));
    return new FileReader(inputs, await createDecoder(options, "file", new Map()));
  }

  /** Gives what lies after `after`. Throws a Refusal for a file that can't be read, or most of whose rows can't. */
  async *read(given: FileBytes, arrival: Arrival, after: Position = START): AsyncGenerator<Batch> {
    const message: Message = { kind: "file", address: given.name, body: given.head };
    const matched = chooseInput(this.inputs, message);
    const { options } = matched.input;
    const sieve = new Sieve(after);
    let [file, format] = [given, statedFormat(matched.input, message)];
    if (options.codec || !(format.readDocument || format.openLines))
      return yield* this.readWhole(file, message, arrival, sieve);
    if (format.readsWorkbooks && isZip(file.head)) {
      yield { entries: [], needsBytes: WORKBOOK_BYTES };
      [file, format] = [fileOfBytes(file.name, await workbookAsCsv(await wholeBytes(file), options)), csv];
    } else if (streamingBytes(file) > 0) yield { entries: [], needsBytes: streamingBytes(file) };

    const chunks = await lineChunksOf(file, options.encoding);
    const conventions = new Conventions(options, message, arrival.receivedAtMs);
    const startPass = () => {
      const context = new DecodeContext(matched, message, arrival, conventions);
      const cursor = new RecordCursor((lines) => openLines(lines, format, file, context));
      return { cursor, batches: passThrough(chunks, cursor, context) };
    };
    const { cursor, batches } = startPass();
    let trial: Trial | undefined;
    for await (const batch of batches) {
      if (cursor.reader?.isGuessed || conventions.isProvisional) trial ??= new Trial();
      trial?.add(batch);
      yield trial ? { entries: [], needsBytes: batch.needsBytes } : sieve.newPart(batch);
    }
    if (!cursor.reader) return yield* this.readWhole(file, message, arrival, sieve);
    if (!trial) return;
    const hasChanged = conventions.settle();
    if (hasChanged && conventions.isInDoubt) {
      // Only now are the rows refused that depend on the doubt.
      trial = new Trial();
      yield* trial.hold(startPass().batches);
    }
    if (cursor.reader.isGuessed && sieve.isAtStart) trial.refuseIfMostlyBad();
    const held = hasChanged ? undefined : trial.batches;
    for await (const batch of held ?? startPass().batches) yield sieve.newPart(batch);
  }

  /** All of such a file is stored or none, so a large one is first read only to see that it can be. */
  private async *readWhole(file: FileBytes, start: Message, arrival: Arrival, sieve: Sieve): AsyncGenerator<Batch> {
    if (file.size > file.head.length) yield { entries: [], needsBytes: 2 * Math.min(file.size, MAX_MESSAGE_BYTES) };
    const message = { ...start, body: await wholeBytes(file) };
    const { decoder } = this;
    async function* pass(): AsyncGenerator<Batch> {
      let index = 0;
      for await (const { readings, needsBytes } of decoder.slices?.(message, arrival) ?? [
        decoder.decode(message, arrival),
      ]) {
        const entries = readings.map((reading): Entry => ({ line: 0, index: index++, reading }));
        yield { entries, needsBytes: needsBytes && needsBytes + file.size };
      }
      if (index === 0) yield { entries: [], ending: "empty" };
    }
    const trial = new Trial();
    yield* trial.hold(pass());
    for await (const batch of trial.batches ?? pass()) yield sieve.newPart(batch);
  }
}
