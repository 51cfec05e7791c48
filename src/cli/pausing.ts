import { counted } from "../admin/console/wording.ts";
import { withGateway } from "./admin-client.ts";
import { CONFIG_FLAG, type Command, JSON_FLAG, parseCall, report } from "./command.ts";
import { withProgress } from "./progress.ts";

function command(action: "pause" | "resume", description: string): Command {
  return {
    help: `Usage: cygnet ${action} SINK [--config FILE] [--json]\n\n${description}\n\nExample: cygnet ${action} history`,
    async run(args) {
      const { values, positionals } = parseCall(args, { ...CONFIG_FLAG, ...JSON_FLAG }, ["SINK"]);
      const [sink = ""] = positionals;
      const path = `/v1/sinks/${encodeURIComponent(sink)}/${action}`;
      const result = await withGateway(values.config, (ask) =>
        withProgress(() => "waiting for the batch under way", ask<{ queued: number; parked: number }>("POST", path)),
      );
      const waiting = counted(result.queued + result.parked, "event");
      report(values.json, result, [`sink "${sink}" is ${action}d, with ${waiting} waiting`]);
      return 0;
    },
  };
}

export const pause = command(
  "pause",
  `Stops writing to a sink, and returns once no write is under way. Its events gather in the channel. The pause lasts
over a restart, until "cygnet resume".`,
);

export const resume = command("resume", "Ends a sink's pause. A sink that waits for its next retry tries at once.");
