// Remembers roughly when each file was started, in running time.
import { readFile, rename, writeFile } from "node:fs/promises";
import { join } from "node:path";
import * as v from "valibot";
import { runningTime, SAVE_INTERVAL_MS } from "../running-time.ts";

const stored = v.object({
  runningMs: v.number(),
  /** Every file numbered below `below` was started by `atMs`. Both rise. */
  notes: v.array(v.object({ below: v.number(), atMs: v.number() })),
});
type Stored = v.InferOutput<typeof stored>;

const NOTES_IN_A_LIFETIME = 20;

export class Ages {
  private readonly nowMs: () => number;
  private readonly notes: Stored["notes"];
  private savedAtMs: number;

  private constructor(
    private readonly path: string,
    private readonly lifetimeMs: number,
    { runningMs, notes }: Stored,
  ) {
    this.nowMs = runningTime(runningMs);
    this.notes = notes;
    this.savedAtMs = runningMs;
  }

  /** Without readable notes every file counts as new, which deletes nothing early. */
  static async load(folder: string, lifetimeMs: number): Promise<Ages> {
    const path = join(folder, ".cygnet-ages");
    const reading = readFile(path, "utf8").then((text) => v.parse(stored, JSON.parse(text)));
    return new Ages(path, lifetimeMs, await reading.catch(() => ({ runningMs: 0, notes: [] })));
  }

  /** A new file must not get a lower number, or the notes would make it old. */
  get leastNumber(): number {
    return this.notes.at(-1)?.below ?? 0;
  }

  /** Takes note of the files so far, and gives the number below which all have lived their time. */
  async expiredBelow(nextNumber: number): Promise<number> {
    const { notes, lifetimeMs } = this;
    const nowMs = this.nowMs();
    const last = notes.at(-1);
    const isDue = !last || (last.below < nextNumber && nowMs - last.atMs >= lifetimeMs / NOTES_IN_A_LIFETIME);
    if (isDue) notes.push({ below: nextNumber, atMs: nowMs });
    const newestExpired = notes.findLastIndex((note) => nowMs - note.atMs >= lifetimeMs);
    const below = notes[newestExpired]?.below ?? 0;
    notes.splice(0, newestExpired);
    if (isDue || nowMs - this.savedAtMs >= SAVE_INTERVAL_MS) await this.save();
    return below;
  }

  async save(): Promise<void> {
    this.savedAtMs = this.nowMs();
    await writeFile(`${this.path}.new`, JSON.stringify({ runningMs: this.savedAtMs, notes: this.notes }));
    await rename(`${this.path}.new`, this.path);
  }
}
