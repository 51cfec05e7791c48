// As an argument, a huge text would be copied seven times on its way into a local file. So it comes in pieces, which wait
// in a file beside the database until an INSERT puts them together.
import { rmSync } from "node:fs";
import type Database from "libsql";
import { collectIfCrowded } from "../../base/collector.ts";

/** Its columns are `cell`, which names the text, and `text`. */
export const PIECES = "cygnet_pieces.cygnet_piece";

export class Pieces {
  private readonly cells = new Set<string>();
  private insert: Database.Statement | undefined;

  constructor(
    private readonly database: Database.Database,
    private readonly path: string,
  ) {
    rmSync(path, { force: true });
  }

  add(cell: string, text: string): void {
    if (this.cells.size === 0) this.database.prepare("ATTACH ? AS cygnet_pieces").run([this.path]);
    this.cells.add(cell);
    if (!this.insert) {
      this.database.exec(`PRAGMA cygnet_pieces.journal_mode = OFF; PRAGMA cygnet_pieces.synchronous = OFF;
        CREATE TABLE ${PIECES} (cell TEXT, text TEXT)`);
      this.insert = this.database.prepare(`INSERT INTO ${PIECES} VALUES (?, ?)`);
    }
    this.insert.run([cell, text]);
    collectIfCrowded(0);
  }

  /** The file goes with the last cell. */
  drop(cell: string): void {
    if (!this.cells.delete(cell) || this.cells.size > 0) return;
    this.insert = undefined;
    this.database.exec("DETACH cygnet_pieces");
    rmSync(this.path, { force: true });
  }
}
