import type { ReloadReport } from "../gateway/reload/reloader.ts";
import { runningGateway } from "./admin-client.ts";
import { CONFIG_FLAG, JSON_FLAG, parseCall, report } from "./command.ts";

export const help = `Usage: cygnet reload [--config FILE] [--json]

Has the running gateway read its configuration and rules again, and prints what changed. If the files have a mistake,
the gateway runs on as it was. SIGHUP does the same, with the answer in the log.

Example: cygnet reload --config /etc/cygnet/cygnet.json`;

export async function run(args: string[]): Promise<number> {
  const { values } = parseCall(args, { ...CONFIG_FLAG, ...JSON_FLAG });
  const result = await runningGateway(values.config)<ReloadReport>("POST", "/v1/reload");
  report(values.json, result, [
    result.changed.length > 0 ? `reloaded: ${result.changed.join(", ")}` : "reloaded: nothing has changed",
    ...result.needsRestart.map((key) => `"${key}" stays as it was until a restart`),
    ...result.warnings.flatMap((warning) => `warning: ${warning}`.split("\n")),
  ]);
  return 0;
}
