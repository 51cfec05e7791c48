// Many COPYs in one round trip. pg-copy-streams takes two for each, which a fleet of tables on a slow link can't afford.
import type { Connection, Submittable } from "pg";

/**
 * A list of statements, with the data for each COPY in it. The server reads each COPY's data when it gets there, and
 * after an error it discards the rest, so nothing needs to wait for its turn.
 */
export class Script implements Submittable {
  private readonly end = Promise.withResolvers<void>();
  readonly done = this.end.promise;

  constructor(
    private readonly text: string,
    private messages: Buffer | undefined,
  ) {}

  submit(connection: Connection): void {
    connection.query(this.text);
    if (this.messages?.length) connection.stream.write(this.messages);
    this.messages = undefined;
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
