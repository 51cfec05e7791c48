import { writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { counted } from "../admin/console/wording.ts";
import { fileProblem } from "../base/document/document.ts";
import type { ImportResult } from "../contracts/fleet.ts";
import { withGateway } from "./admin-client.ts";
import { CONFIG_FLAG, JSON_FLAG, parseCall, report, TEXT_FLAG } from "./command.ts";
import { withProgress } from "./progress.ts";

export const help = `Usage: cygnet import FILE [--source NAME] [--site NAME] [--config FILE] [--json]

Takes in a file from "cygnet export" at a site, and writes FILE.receipt, with which the site releases those events.
What the hub already has is left out, so a file may be imported twice. Nothing of a damaged file is taken in.

  --source NAME    the "edges" source, if there are several
  --site NAME      the site that the file is from, in place of what the file says

It works whether or not the gateway is running.

Example: cygnet import /mnt/usb/plant-7.cygnet`;

export async function run(args: string[]): Promise<number> {
  const flags = { ...CONFIG_FLAG, ...JSON_FLAG, source: TEXT_FLAG, site: TEXT_FLAG };
  const { values, positionals } = parseCall(args, flags, ["FILE"]);
  const path = resolve(positionals[0] ?? "");
  const query = { path, source: values.source, site: values.site };
  const { site, events, repeats, ...result } = await withGateway(values.config, (ask) =>
    withProgress(() => "importing", ask<ImportResult>("POST", "/v1/sites/import", query)),
  );
  const receipt = `${path}.receipt`;
  const done = `imported ${counted(events - repeats, "event")} from site "${site}", and left out ${counted(repeats, "repeat")}`;
  try {
    writeFileSync(receipt, result.receipt, { flush: true });
  } catch (error) {
    throw new Error(`${done}, but cannot write ${receipt}: ${fileProblem(error)}\n  Import a copy in another folder`);
  }
  report(values.json, { site, events, repeats, receipt }, [done, `wrote the receipt to ${receipt}`]);
  return 0;
}
