// Finishes the computed values that the rules left pending, because they look back at the entity's last event.
import type { Reading } from "../../event/event.ts";
import { isPending } from "../../rules/extension.ts";
import { entityKey } from "../entities.ts";
import { clockAt, EventPast, type Samples } from "../past.ts";
import type { StepDescriptor } from "../step.ts";

export interface ComputeStatus {
  compute: { failed: number; older: number; problem: string | undefined };
}

/** A reading that is left with no attribute has nothing to store. */
function resolved<Event extends { reading: Reading; to: readonly string[] }>(event: Event, past: EventPast): Event {
  const attrs = past.resolve(event.reading.attrs);
  return { ...event, reading: { ...event.reading, attrs }, to: attrs.length > 0 ? event.to : [] };
}

export const compute: StepDescriptor = {
  tables: { previous: 1 },
  // The earlier events of the same message are all that `explain` can look back at.
  async preview() {
    const known = new Map<string, Samples>();
    return (event) => {
      const { reading, steps, timeMs, receivedAtMs } = event;
      const pending = reading.attrs.filter(isPending);
      if (pending.length === 0) return;
      const key = entityKey("", reading);
      const onUnfit = (name: string, reason: string) => event.problems.push(`"${name}" has no value: ${reason}`);
      const past = new EventPast(reading, timeMs, clockAt(receivedAtMs), known.get(key), onUnfit);
      Object.assign(event, resolved(event, past));
      if (!past.next) return;
      known.set(key, past.next);
      steps.push(...pending.map(({ name }) => `compute ${name}`));
    };
  },
  open({ memory, arrivals, log }) {
    const table = memory.table<Samples>("previous", "some events get no delta or rate");
    let problem: string | undefined;
    function onUnfit(name: string, reason: string): void {
      memory.count("compute:failed");
      problem = `"${name}" has no value: ${reason}`;
      log.warnRarely("compute", problem);
    }
    return {
      pass(event) {
        const { reading, receivedAt, filters } = event;
        if (!filters || !reading.attrs.some(isPending)) return event;
        const key = entityKey("", reading);
        const timeMs = arrivals.timeOf(reading, receivedAt);
        const past = new EventPast(reading, timeMs, arrivals, table.get(key), onUnfit);
        const result = resolved(event, past);
        if (past.next) table.set(key, past.next);
        if (past.isOlder) memory.count("compute:older");
        return result;
      },
      status: (count): ComputeStatus => ({
        compute: { failed: count("compute:failed"), older: count("compute:older"), problem },
      }),
    };
  },
};
