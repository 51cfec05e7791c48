// Many COPYs in one round trip. pg-copy-streams takes two for each, which a fleet of tables on a slow link can't afford.
import type { Connection, Submittable } from "pg";
import type { Insert } from "../sql/dialect.ts";

const ESCAPES: Record<string, string> = { "\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r" };

const escaped = (text: string) => text.replace(/[\\\t\n\r]/g, (character) => ESCAPES[character] ?? character);

const [TAB, LINE_FEED, SPACE, BACKSLASH, LAST_ASCII] = [9, 10, 32, 92, 127];
/** Up to here a loop is faster than a call into the runtime's encoder. */
const LONGEST_COPIED = 100;
const MOST_BYTES_A_CHARACTER = 3;
const USUAL_CELL_BYTES = 16;

/** Gives where the cell ends. */
function writeCell(bytes: Buffer, start: number, text: string): number {
  let end = start;
  for (let at = 0; at < text.length; at++) {
    const code = text.charCodeAt(at);
    const isPlain = code >= SPACE && code <= LAST_ASCII && code !== BACKSLASH;
    if (!isPlain || text.length > LONGEST_COPIED) return start + bytes.write(escaped(text), start);
    bytes[end++] = code;
  }
  return end;
}

/** The rows in COPY's text format. Joining them as strings first takes half as long again. */
export function copyData({ columns, rows }: Insert): Buffer {
  const width = columns.length;
  let bytes = Buffer.allocUnsafe(rows.length * width * USUAL_CELL_BYTES);
  let end = 0;
  for (const row of rows) {
    for (let index = 0; index < width; index++) {
      const cell = row[index] ?? null;
      const text = typeof cell === "string" ? cell : `${cell}`;
      const mostBytes = end + MOST_BYTES_A_CHARACTER * text.length + 1;
      if (mostBytes > bytes.length) {
        const larger = Buffer.allocUnsafe(Math.max(mostBytes, 2 * bytes.length));
        bytes.copy(larger, 0, 0, end);
        bytes = larger;
      }
      if (cell === null) {
        bytes[end++] = BACKSLASH;
        end = writeCell(bytes, end, "N");
      } else end = writeCell(bytes, end, text);
      bytes[end++] = index === width - 1 ? LINE_FEED : TAB;
    }
  }
  return bytes.subarray(0, end);
}

interface CopyingConnection extends Connection {
  sendCopyFromChunk(chunk: Buffer): void;
  endCopyFrom(): void;
}

/**
 * A list of statements, with the data for each COPY in it. The server reads each COPY's data when it gets there, and
 * after an error it discards the rest, so nothing needs to wait for its turn.
 */
export class Script implements Submittable {
  private readonly end = Promise.withResolvers<void>();
  readonly done = this.end.promise;

  constructor(
    private readonly text: string,
    private readonly data: Buffer[],
  ) {}

  submit(connection: Connection): void {
    const copying = connection as CopyingConnection;
    connection.stream.cork();
    connection.query(this.text);
    for (const chunk of this.data.splice(0)) {
      copying.sendCopyFromChunk(chunk);
      copying.endCopyFrom();
    }
    connection.stream.uncork();
  }

  handleCopyInResponse(): void {}

  handleCommandComplete(): void {}

  // A rule on a user's table can make an INSERT return rows.
  handleRowDescription(): void {}

  handleDataRow(): void {}

  handleError(error: Error): void {
    this.end.reject(error);
  }

  handleReadyForQuery(): void {
    this.end.resolve();
  }
}
