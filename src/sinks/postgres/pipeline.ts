// Many statements and COPYs in one round trip. The driver takes one for each statement, and pg-copy-streams two.
import { createHash } from "node:crypto";
import type { Connection, Submittable } from "pg";
import { serialize } from "pg-protocol";
import { HUGE_BYTES } from "../../base/collector.ts";

export interface Statement {
  readonly sql: string;
  readonly values?: readonly string[];
  /** Makes the messages that hold a COPY's rows. */
  data?(): Buffer;
  /** The same text is likely to come again, and is worth preparing. */
  readonly repeats?: boolean;
}

const MOST_PREPARED = 200;
/** Each write costs a TLS record and a packet. Beyond this, the server had better start while the rest is made. */
const WRITE_BYTES = 64_000;
const UNNAMED = "";

/** The statements that one connection has prepared, so that only their names and values cross the link again. */
export class PreparedStatements {
  /** Tells by name whether the server is known to have it. */
  private readonly known = new Map<string, boolean>();

  /** Gives the name to run it by, and the messages that must come first. */
  prepare({ sql: text, repeats }: Statement): { name: string; messages: Buffer[] } {
    // Behind a pooler others share the server's connection. Whichever of them prepared this name meant the same text.
    const name = repeats ? `cy${createHash("sha256").update(text).digest("base64url").slice(0, 12)}` : UNNAMED;
    if (name === UNNAMED || (!this.known.has(name) && this.known.size >= MOST_PREPARED)) {
      return { name: UNNAMED, messages: [serialize.parse({ text })] };
    }
    if (this.known.get(name)) return { name, messages: [] };
    this.known.set(name, true);
    return { name, messages: [serialize.close({ type: "S", name }), serialize.parse({ name, text })] };
  }

  /** After an error, since the server skipped whatever came after it. */
  doubtAll(): void {
    for (const name of this.known.keys()) this.known.set(name, false);
  }
}

/** Outside BEGIN and COMMIT, the statements are one transaction. After an error the server discards the rest. */
export class Pipeline implements Submittable {
  private readonly end = Promise.withResolvers<void>();
  readonly done = this.end.promise;

  constructor(
    private readonly statements: readonly Statement[],
    private readonly prepared: PreparedStatements,
  ) {}

  submit({ stream }: Connection): void {
    const unsent: Buffer[] = [];
    let dataBytes = 0;
    for (const statement of this.statements) {
      if (dataBytes >= WRITE_BYTES) {
        stream.write(Buffer.concat(unsent.splice(0)));
        dataBytes = 0;
      }
      const { name, messages } = this.prepared.prepare(statement);
      const values = [...(statement.values ?? [])];
      const data = statement.data?.();
      unsent.push(...messages, serialize.bind({ statement: name, values }), serialize.execute());
      if (!data) continue;
      if (data.length < HUGE_BYTES) unsent.push(data);
      else for (const bytes of [Buffer.concat(unsent.splice(0)), data]) stream.write(bytes);
      dataBytes += data.length;
    }
    stream.write(Buffer.concat([...unsent, serialize.sync()]));
  }

  handleCopyInResponse(): void {}

  handleCommandComplete(): void {}

  // A rule on a user's table can make an INSERT return rows.
  handleDataRow(): void {}

  handleError(error: Error): void {
    this.end.reject(error);
  }

  handleReadyForQuery(): void {
    this.end.resolve();
  }
}
