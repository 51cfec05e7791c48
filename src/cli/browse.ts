import type { BrowsePage } from "../admin/browse.ts";
import { printable } from "../base/log.ts";
import { wholeNumber } from "../base/options.ts";
import { stringifyJson } from "../event/json.ts";
import { withGateway } from "./admin-client.ts";
import { CONFIG_FLAG, flagValue, JSON_FLAG, parseCall, print, TEXT_FLAG } from "./command.ts";
import { eventLine, FILTER_FLAGS, FILTER_HELP, filterOf, printAll } from "./listing.ts";

export const help = `Usage: cygnet browse SINK [--config FILE] [--json] [--limit N] [--after CURSOR] [filters]

Lists the events that wait for a sink, and leaves them there: the queue oldest first, then each parked destination.

  --limit N         how many to list; by default 50
  --after CURSOR    goes on where an earlier call ended
  --json            prints a line an event: {state, destination, event}

${FILTER_HELP}

Example: cygnet browse history --type Pump --limit 10`;

const OWN_FLAGS = { limit: { type: "string", default: "50" }, after: TEXT_FLAG } as const;

function describe(item: BrowsePage["events"][number]): string {
  return eventLine(item.event) + (item.state === "parked" ? `  (parked for ${item.destination})` : "");
}

export async function run(args: string[]): Promise<number> {
  const { values, positionals } = parseCall(args, { ...CONFIG_FLAG, ...JSON_FLAG, ...FILTER_FLAGS, ...OWN_FLAGS }, [
    "SINK",
  ]);
  const limit = flagValue("limit", values.limit, wholeNumber(1));
  const path = `/v1/sinks/${encodeURIComponent(positionals[0] ?? "")}/events`;
  let after: string | null | undefined = values.after;
  let listed = 0;
  await withGateway(values.config, async (ask) => {
    while (after !== null && listed < limit) {
      const page: BrowsePage = await ask("GET", path, { ...filterOf(values), after, limit: String(limit - listed) });
      listed += page.events.length;
      after = page.nextAfter;
      const lines = page.events.map((item) => printable(values.json ? stringifyJson(item) : describe(item)));
      if (!(await printAll(lines))) after = null;
    }
  });
  if (listed === 0 && !values.json) print("no waiting events");
  if (after !== null) process.stderr.write(`for the next page, add --after ${after}\n`);
  return 0;
}
