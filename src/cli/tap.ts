import type { TapPage } from "../admin/tap.ts";
import { printable } from "../base/log.ts";
import { duration, wholeNumber } from "../base/options.ts";
import { stringifyJson } from "../event/json.ts";
import { runningGateway } from "./admin-client.ts";
import { CONFIG_FLAG, flagValue, JSON_FLAG, parseCall, TEXT_FLAG } from "./command.ts";
import { eventLine, FILTER_FLAGS, FILTER_HELP, filterOf, printAll } from "./listing.ts";

export const help = `Usage: cygnet tap [--config FILE] [--json] [--count N] [--duration TIME] [filters]

Prints events as they are stored, until Ctrl-C. It never slows the gateway: when it falls behind, it skips events
and says how many.

  --count N          ends after N events
  --duration TIME    ends after this long, such as 30s
  --source NAME      only what this source took
  --sink NAME        only what goes to this sink

${FILTER_HELP}

Example: cygnet tap --type Room --entity 'room*' --count 5`;

const OWN_FLAGS = { count: TEXT_FLAG, duration: TEXT_FLAG, source: TEXT_FLAG, sink: TEXT_FLAG };
const LONGEST_POLL_MS = 10_000;

export async function run(args: string[]): Promise<number> {
  const { values } = parseCall(args, { ...CONFIG_FLAG, ...JSON_FLAG, ...FILTER_FLAGS, ...OWN_FLAGS });
  let left = values.count === undefined ? Infinity : flagValue("count", values.count, wholeNumber(1));
  const forMs = values.duration === undefined ? Infinity : flagValue("duration", values.duration, duration);
  const ask = runningGateway(values.config);
  const filter = { ...filterOf(values), source: values.source, sink: values.sink };
  const poll = (waitMs: number, after?: number) =>
    ask<TapPage>("GET", "/v1/tap", { ...filter, after: after?.toString(), wait: String(Math.ceil(waitMs)) });

  let page = await poll(0);
  process.stderr.write("waiting for events\n");
  for (const endMs = performance.now() + forMs; left > 0 && performance.now() < endMs; ) {
    page = await poll(Math.max(0, Math.min(LONGEST_POLL_MS, endMs - performance.now())), page.nextAfter);
    if (page.missed > 0) process.stderr.write(`fell behind, and skipped ${page.missed} events unseen\n`);
    const events = page.events.slice(0, left);
    left -= events.length;
    if (!(await printAll(events.map((event) => printable(values.json ? stringifyJson(event) : eventLine(event))))))
      break;
  }
  return 0;
}
