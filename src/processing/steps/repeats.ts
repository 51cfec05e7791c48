// Drops what another cygnet sends again, by its mark: the highest position that each of its streams has reached.
import type { Via } from "../../event/event.ts";
import type { Memory } from "../state/memory.ts";
import type { StepDescriptor } from "../step.ts";

const marksIn = (memory: Memory) =>
  memory.table<number>("forwarded", "a repeat in the stream that has been silent longest would be stored again");

/** For marks that are taken over from another replica. */
export function raiseMarks(memory: Memory, marks: readonly Via[]): void {
  const table = marksIn(memory);
  for (const { stream, position } of marks) table.set(stream, Math.max(position, table.get(stream) ?? position));
}

export const repeats: StepDescriptor = {
  tables: { forwarded: 1 },
  open({ memory }) {
    const marks = marksIn(memory);
    return {
      pass(event) {
        const { via } = event;
        if (!via) return event;
        if (via.position <= (marks.get(via.stream) ?? Number.NEGATIVE_INFINITY)) return void memory.count("repeats");
        marks.set(via.stream, via.position);
        return event;
      },
      status: (count) => ({ repeats: count("repeats") }),
    };
  },
};
