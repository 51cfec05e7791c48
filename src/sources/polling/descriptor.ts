import type * as v from "valibot";
import { systemClock } from "../../base/clock.ts";
import { errorText } from "../../base/errors.ts";
import { defineSource, type SourceDescriptor } from "../../contracts/descriptor.ts";
import type { Poller, PollerContext } from "../../contracts/polling.ts";
import type { SourceContext } from "../../contracts/source.ts";

async function tryDevices(poller: Poller): Promise<string[]> {
  const problems = await Promise.all(
    poller.devices.map(async (device) => {
      const { problem } = await device.read().catch((error: unknown) => ({ problem: errorText(error) }));
      return problem ? [`${device.name}: ${problem}`] : [];
    }),
  ).finally(() => poller.close());
  if (problems.flat().length > 0) throw new Error(problems.flat().join("\n"));
  return [];
}

/** Makes a whole source of a poller: it runs on the scheduler, and works in `cygnet poll` and `check --connect`. */
export function definePollingSource<Schema extends v.GenericSchema<unknown, { maxBackoff: number }>>(
  descriptor: Omit<SourceDescriptor<v.InferOutput<Schema>>, "load"> & {
    schema: Schema;
    openPoller(options: v.InferOutput<Schema>, context: PollerContext): Promise<Poller>;
  },
) {
  return defineSource<Schema>({
    ...descriptor,
    async load() {
      const { Scheduler } = await import("./scheduler.ts");
      return async (options: v.InferOutput<Schema>, context: SourceContext) =>
        new Scheduler(await descriptor.openPoller(options, context), options.maxBackoff, context, systemClock);
    },
    tryConnection: async (options, baseFolder) => tryDevices(await descriptor.openPoller(options, { baseFolder })),
  });
}
