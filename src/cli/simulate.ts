import { counted } from "../admin/console/wording.ts";
import { sleep, systemClock, waitAtMost } from "../base/clock.ts";
import { errorText } from "../base/errors.ts";
import { duration, wholeNumber } from "../base/options.ts";
import { loadConfig } from "../config/load.ts";
import { CONFIG_FLAG, flagValue, JSON_FLAG, parseCall, report, TEXT_FLAG } from "./command.ts";
import { type DemoDevice, demoDevice } from "./demo/fleet.ts";
import { connect, findTarget, type Target } from "./demo/sender.ts";
import { ownAddress } from "./own-listener.ts";
import { withProgress } from "./progress.ts";

export const help = `Usage: cygnet simulate [--config FILE] [--json] [options]

Sends the readings of made-up rooms, pumps, meters and doors to the running gateway, until Ctrl-C. They reach your
sinks like any others. Their entity ids start with "demo-".

  --devices N        the size of the fleet; by default 20
  --rate N           readings a second, of the whole fleet; by default 10
  --count N          ends after N readings
  --duration TIME    ends after this long, such as 5m
  --source NAME      an "http" or "mqtt-listener" source; by default the first that can read them

Exits with 1 if a reading was refused.

Example: cygnet simulate --devices 100 --rate 500 --duration 30s`;

const OWN_FLAGS = {
  devices: { type: "string", default: "20" },
  rate: { type: "string", default: "10" },
  count: TEXT_FLAG,
  duration: TEXT_FLAG,
  source: TEXT_FLAG,
} as const;

const MOST_IN_FLIGHT = { path: 50, topic: 1000 };
const TICK_MS = 20;
const LAST_ANSWERS_MS = 2000;

interface Plan {
  fleet: DemoDevice[];
  rate: number;
  count: number;
  stopped: AbortSignal;
}

interface Tally {
  acknowledged: number;
  refused: number;
  lastRefusal?: string;
}

async function play(target: Target, { fleet, rate, count, stopped }: Plan, tally: Tally): Promise<void> {
  const sender = await connect(target);
  const startedMs = systemClock.monotonicMs();
  const inFlight = new Set<Promise<void>>();
  let failure: unknown;

  function note(refusal: string | undefined): void {
    if (refusal === undefined) tally.acknowledged++;
    else Object.assign(tally, { refused: tally.refused + 1, lastRefusal: refusal });
  }

  for (let sent = 0; (sent < count || inFlight.size > 0) && !stopped.aborted && !failure; ) {
    const due = Math.min(count, 1 + Math.floor((rate * (systemClock.monotonicMs() - startedMs)) / 1000));
    for (; sent < due && inFlight.size < MOST_IN_FLIGHT[target.kind]; sent++) {
      const sending: Promise<void> = sender
        .send(fleet[sent % fleet.length] as DemoDevice)
        .then(note, (error: unknown) => {
          failure = error;
        })
        .finally(() => inFlight.delete(sending));
      inFlight.add(sending);
    }
    await sleep(systemClock, sent < due ? 1 : TICK_MS);
  }
  await waitAtMost(systemClock, LAST_ANSWERS_MS, Promise.all(inFlight));
  if (failure) throw failure;
  await sender.close();
}

export async function run(args: string[]): Promise<number> {
  const { values } = parseCall(args, { ...CONFIG_FLAG, ...JSON_FLAG, ...OWN_FLAGS });
  const devices = flagValue("devices", values.devices, wholeNumber(1, 100_000));
  const rate = flagValue("rate", values.rate, wholeNumber(1));
  const count = values.count === undefined ? Infinity : flagValue("count", values.count, wholeNumber(1));
  const forMs = values.duration === undefined ? Infinity : flagValue("duration", values.duration, duration);
  const target = await findTarget(loadConfig(values.config), values.source);
  const { source } = target;
  const fleet = Array.from({ length: devices }, (_, index) => demoDevice(index));
  const stop = new AbortController();
  for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => stop.abort());
  if (Number.isFinite(forMs)) systemClock.after(forMs, () => stop.abort());

  process.stderr.write(
    `${counted(devices, "device")} send ${counted(rate, "reading")} a second to source "${source}"\n`,
  );
  const tally: Tally = { acknowledged: 0, refused: 0 };
  const summary = () => `${counted(tally.acknowledged, "reading")} acknowledged, ${tally.refused} refused`;
  await withProgress(summary, play(target, { fleet, rate, count, stopped: stop.signal }, tally)).catch(
    (error: unknown) => {
      const place = `source "${source}" at ${ownAddress(target.listener)}`;
      throw new Error(`cannot send to ${place}: ${errorText(error)}\n  Is the gateway running? ${summary()}`);
    },
  );
  const refusal = tally.lastRefusal ? [`the last refusal: ${tally.lastRefusal}`] : [];
  report(values.json, { source, ...tally }, [summary(), ...refusal]);
  return tally.refused > 0 ? 1 : 0;
}
