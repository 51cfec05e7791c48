import { counted } from "../admin/console/wording.ts";
import { printable } from "../base/log.ts";
import type { DrainStatus } from "../gateway/drain.ts";
import { type Ask, withGateway } from "./admin-client.ts";
import { CONFIG_FLAG, JSON_FLAG, parseCall, report } from "./command.ts";
import { withProgress } from "./progress.ts";

export const help = `Usage: cygnet drain [--config FILE] [--replica I/N] [--json]

Stops the sources, closes open windows as partial, delivers every event, and hands the Kafka offsets over. It waits as
long as that takes. Afterwards the channel can be started as any replica, or retired.

A running gateway stays up and takes nothing in until its next start. A stopped one is drained by this command itself.

Example: cygnet drain --config hub.json --replica 2/3`;

const DOING = { stopping: "stopping the sources", delivering: "delivering", handingOver: "handing over", drained: "" };

function describe({ state, waiting, problem }: DrainStatus): string {
  const backlogs = Object.entries(waiting).map(([sink, events]) => `${counted(events, "event")} for "${sink}"`);
  return printable([DOING[state], ...backlogs].join(", ") + (problem ? `: ${problem}` : ""));
}

async function drain(ask: Ask): Promise<DrainStatus> {
  let status = await ask<DrainStatus>("POST", "/v1/drain");
  async function finish(): Promise<DrainStatus> {
    while (status.state !== "drained") status = await ask<DrainStatus>("POST", "/v1/drain");
    return status;
  }
  return await withProgress(() => describe(status), finish());
}

export async function run(args: string[]): Promise<number> {
  const { values } = parseCall(args, { ...CONFIG_FLAG, ...JSON_FLAG });
  // A stopped gateway's sinks run in this process, and their files hold readings.
  process.umask(0o077);
  const result = await withGateway(values.config, drain);
  const letters = result.deadLetters > 0 ? [`its channel keeps ${counted(result.deadLetters, "dead letter")}`] : [];
  report(values.json, result, [`replica ${result.replica} is drained`, ...letters]);
  return 0;
}
