// How far each file has been stored. A mark is committed with the events it counts, and forgotten once the file is gone.

import type { StateChange } from "../../event/message.ts";
import { type Position, START } from "../../formats/file/entries.ts";
import type { Snapshot } from "./snapshot.ts";
import type { Stamp } from "./version.ts";

const KEY_PREFIX = "file/";

export interface Mark extends Position {
  size: number;
  checksum: number;
  mtimeMs: number;
  /** The inode, and when it was made, since the numbers are reused. */
  node: string;
  /** Nothing is left but to take the file away. */
  isDone: boolean;
  /** Its last line was stored, though no line end followed it. */
  mayBeCut?: boolean | undefined;
  /** Why it is to be moved aside. */
  failure?: string | undefined;
}

export function blankMark({ size, version }: Snapshot): Mark {
  const node = `${version.ino}/${version.birthtimeMs}`;
  return { ...START, size, checksum: 0, mtimeMs: version.mtimeMs, node, isDone: false };
}

/** Deno tells a file's times in whole milliseconds and Bun in fractions, and either may have made a mark. */
const hasStamp = (mark: Mark, { size, mtimeMs }: Stamp) =>
  mark.size === size && Math.floor(mark.mtimeMs) === Math.floor(mtimeMs);
const nodeOf = ({ node }: Mark) => node.replace(/\.\d+$/, "");

export class Progress {
  private readonly marks = new Map<string, Mark>();

  constructor(state: ReadonlyMap<string, string>) {
    for (const [key, text] of state) {
      if (key.startsWith(KEY_PREFIX)) this.marks.set(key.slice(KEY_PREFIX.length), JSON.parse(text));
    }
  }

  names(): string[] {
    return [...this.marks.keys()];
  }

  finishedNames(): string[] {
    return [...this.marks].filter(([, mark]) => mark.isDone).map(([name]) => name);
  }

  /** The mark of a file that has its dead letter already, and is unchanged since. */
  failedMark({ name, version }: Snapshot): Mark | undefined {
    const mark = this.marks.get(name);
    return mark?.failure !== undefined && hasStamp(mark, version) ? mark : undefined;
  }

  /** Where to go on. A file that has only grown is the same file; any other under a known name starts over. */
  async markFor(file: Snapshot): Promise<Mark> {
    const fresh = { ...blankMark(file), checksum: await file.checksum() };
    const known = this.marks.get(file.name);
    if (!known || known.failure !== undefined || known.size > fresh.size) return fresh;
    const isSameSize = known.size === fresh.size;
    // Inode numbers do not outlast a mount on FAT, nor a copy to another disk. The time of change does.
    if (nodeOf(known) !== nodeOf(fresh) && !hasStamp(known, fresh)) return fresh;
    if (known.checksum !== (isSameSize ? fresh.checksum : await file.checksum(known.size))) return fresh;
    // A last line that has been written on since is read again.
    if (known.mayBeCut && !isSameSize) return { ...fresh, line: known.line, index: -1 };
    return {
      ...fresh,
      line: known.line,
      index: known.index,
      isDone: known.isDone && isSameSize,
      mayBeCut: known.mayBeCut,
    };
  }

  /** Runs a commit that carries the marks, and keeps them only if it succeeds. Null forgets one. */
  async commit(marks: ReadonlyMap<string, Mark | null>, run: (state: StateChange[]) => Promise<unknown>) {
    await run([...marks].map(([name, mark]) => ({ key: KEY_PREFIX + name, value: mark && JSON.stringify(mark) })));
    for (const [name, mark] of marks) {
      if (mark) this.marks.set(name, mark);
      else this.marks.delete(name);
    }
  }
}
