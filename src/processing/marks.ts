// Drops what another cygnet sends again, by the highest position that each of its streams has reached.
import type { Via } from "../event/event.ts";
import type { Memory } from "./memory.ts";
import type { Table } from "./table.ts";

export class Marks {
  private readonly table: Table<number>;

  constructor(private readonly memory: Memory) {
    this.table = memory.table("forwarded", "a repeat in the stream that has been silent longest would be stored again");
  }

  raise({ stream, position }: Via): void {
    this.table.set(stream, Math.max(position, this.table.get(stream) ?? position));
  }

  isRepeat({ stream, position }: Via): boolean {
    const isRepeat = position <= (this.table.get(stream) ?? Number.NEGATIVE_INFINITY);
    if (isRepeat) this.memory.count("repeats");
    else this.table.set(stream, position);
    return isRepeat;
  }
}
