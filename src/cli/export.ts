import { resolve } from "node:path";
import { counted, size } from "../admin/console/wording.ts";
import { UsageError } from "../base/errors.ts";
import { withGateway } from "./admin-client.ts";
import { CONFIG_FLAG, JSON_FLAG, parseCall, report, TEXT_FLAG } from "./command.ts";
import { withProgress } from "./progress.ts";

export const help = `Usage: cygnet export SINK FILE [--config FILE] [--json]
       cygnet export SINK --confirm RECEIPT [--config FILE] [--json]

Copies the backlog of a "hub" sink to a file, for "cygnet import" at the hub. The events stay queued until --confirm
releases those that the hub's receipt names, or until the link comes back. Neither repeats an event.

It works whether or not the gateway is running.

Example: cygnet export hub /mnt/usb/plant-7.cygnet`;

export async function run(args: string[]): Promise<number> {
  const { values, positionals } = parseCall(args, { ...CONFIG_FLAG, ...JSON_FLAG, confirm: TEXT_FLAG }, [
    "SINK",
    "[FILE]",
  ]);
  const [sink = "", file] = positionals;
  if ((file === undefined) === (values.confirm === undefined))
    throw new UsageError("give either FILE or --confirm RECEIPT");
  const path = resolve(file ?? values.confirm ?? "");
  const post = <T>(action: string) =>
    withGateway(values.config, (ask) => {
      const asked = ask<T>("POST", `/v1/sinks/${encodeURIComponent(sink)}/${action}`, { path });
      return withProgress(() => "reading the backlog", asked);
    });
  if (file === undefined) {
    const result = await post<{ released: number; queued: number }>("confirm");
    report(values.json, result, [
      `released ${counted(result.released, "event")}, with ${counted(result.queued, "event")} left`,
    ]);
  } else {
    const result = await post<{ events: number; bytes: number }>("export");
    report(values.json, result, [`wrote ${counted(result.events, "event")} to ${path} (${size(result.bytes)})`]);
  }
  return 0;
}
