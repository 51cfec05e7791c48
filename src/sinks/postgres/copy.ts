// Many COPYs in one round trip. pg-copy-streams takes two for each, which a fleet of tables on a slow link can't afford.
import type { Connection, Submittable } from "pg";
import type { Insert } from "../sql/dialect.ts";

const NEEDS_ESCAPE = /[\\\t\n\r]/;
const ESCAPES: Record<string, string> = { "\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r" };

const escaped = (text: string) => text.replace(/[\\\t\n\r]/g, (character) => ESCAPES[character] ?? character);

/** The rows in COPY's text format. */
export function copyData({ columns, rows }: Insert): Buffer {
  const width = columns.length;
  let data = "";
  for (const row of rows) {
    let line = "";
    for (let index = 0; index < width; index++) {
      const cell = row[index] ?? null;
      if (index > 0) line += "\t";
      if (typeof cell === "string") line += NEEDS_ESCAPE.test(cell) ? escaped(cell) : cell;
      else line += cell === null ? "\\N" : cell;
    }
    data += `${line}\n`;
  }
  return Buffer.from(data);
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
