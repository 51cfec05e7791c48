// Reads a file of any size into the same readings as the decoder would, but goes on past a bad line.
import { Buffer } from "node:buffer";
import type { Arrival, Decoder, Message } from "../../event/message.ts";
import { holdsCbor, lineReaderFor } from "../body.ts";
import { DecodeContext } from "../context.ts";
import { conventionsOf, missedConventions } from "../conventions.ts";
import { createDecoder } from "../decoder.ts";
import { auto, formatOfText, statedFormat } from "../detect.ts";
import { chooseInput, compileInput, type Input } from "../input.ts";
import type { InputOptions } from "../input-options.ts";
import { MAX_MESSAGE_BYTES, tooLarge } from "../limits.ts";
import { type LineReader, LOOKAHEAD_CHARACTERS, LOOKAHEAD_LINES, linesAhead } from "../lines.ts";
import { isBlank } from "../text.ts";
import { type FileBytes, type LineChunks, lineChunksOf } from "./chunks.ts";
import { type Batch, batchesOf, isAfter, type Position, START } from "./entries.ts";

/** The first line that does not yet have after it all that a reader may look ahead at. */
function settledEnd(lines: readonly string[]): number {
  let end = lines.length;
  for (let characters = 0; end > 0 && lines.length - end < LOOKAHEAD_LINES && characters < LOOKAHEAD_CHARACTERS; ) {
    characters += lines[--end]?.length ?? 0;
  }
  return end;
}

function openLines(lines: readonly string[], file: FileBytes, context: DecodeContext): LineReader | undefined {
  let format = statedFormat(context);
  if (context.input.options.codec || holdsCbor(file.head, format, context)) return undefined;
  const first = lines.find((line) => !isBlank(line));
  if (first === undefined) return undefined;
  if (format === auto && first[0] !== "{") {
    format = formatOfText([...linesAhead(lines, 0)].join("\n"), context.message, file.head);
  }
  return lineReaderFor(format, lines, context);
}

/** One pass through a file. Gives nothing at all if it is not one with a record on each line. */
async function* passThrough(file: FileBytes, chunks: LineChunks, context: DecodeContext): AsyncGenerator<Batch> {
  let reader: LineReader | undefined;
  let lines: string[] = [];
  let firstLine = 1;
  for await (const chunk of chunks()) {
    lines = lines.length === 0 ? chunk.lines : lines.concat(chunk.lines);
    const end = chunk.isLast ? lines.length : settledEnd(lines);
    if (end === 0) continue;
    const isFirst = !reader;
    reader ??= openLines(lines, file, context);
    if (!reader) return;
    const window = { lines, firstLine, start: isFirst ? reader.headLength : 0, end };
    const lastLine = chunk.isLast && !isBlank(lines.at(-1) ?? "") ? firstLine + lines.length - 1 : undefined;
    for (const entries of batchesOf(reader, context, window)) {
      const last = entries.at(-1);
      const endsBadly = last !== undefined && last.line === lastLine && "refusal" in last;
      yield { entries, mayBeCutOff: lastLine !== undefined && (endsBadly || !reader.isSelfClosing) };
    }
    lines = lines.slice(window.start);
    firstLine += window.start;
  }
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

  /** Gives what lies after `after`. Throws a Refusal for a file that can't be read, or has only bad lines at its start. */
  async *read(file: FileBytes, arrival: Arrival, after: Position = START): AsyncGenerator<Batch> {
    const message: Message = { kind: "file", address: file.name, body: file.head };
    const matched = chooseInput(this.inputs, message);
    const conventions = conventionsOf(matched.input.options, message);
    const chunks = await lineChunksOf(file, matched.input.options.encoding);
    let done = after;
    // What was read without a convention is held back. The pass goes on only to find it, and the next starts over.
    for (;;) {
      let hasLines = false;
      for await (const batch of passThrough(file, chunks, new DecodeContext(matched, message, arrival, conventions))) {
        hasLines = true;
        const missed = missedConventions(conventions);
        if (missed.length > 0 && missed.every(({ value }) => value !== undefined)) break;
        const entries = missed.length > 0 ? [] : batch.entries.filter((entry) => isAfter(entry, done));
        const [first] = entries;
        if (done.line === START.line && first && "refusal" in first && entries.every((entry) => "refusal" in entry)) {
          throw first.refusal;
        }
        done = entries.at(-1) ?? done;
        yield { ...batch, entries };
      }
      if (!hasLines) return yield await this.readWhole(file, message, arrival, after);
      const missed = missedConventions(conventions);
      if (missed.length === 0) return;
      for (const convention of missed) convention.settle();
    }
  }

  private async readWhole(file: FileBytes, message: Message, arrival: Arrival, after: Position): Promise<Batch> {
    if (file.size > MAX_MESSAGE_BYTES) throw tooLarge("a file that has no record on each line", MAX_MESSAGE_BYTES);
    const body = Buffer.concat(await Array.fromAsync(file.chunks()));
    const { readings } = this.decoder.decode({ ...message, body }, arrival);
    const entries = readings.map((reading, index) => ({ line: 0, index, reading }));
    return { entries: entries.filter((entry) => isAfter(entry, after)), mayBeCutOff: readings.length === 0 };
  }
}
