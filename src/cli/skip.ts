import { withGateway } from "./admin-client.ts";
import { CONFIG_FLAG, JSON_FLAG, parseCall, report } from "./command.ts";

export const help = `Usage: cygnet skip SINK EVENT_ID [--config FILE] [--json]

Turns an event that is waiting for a sink into a dead letter, so that those behind it can go.
"cygnet status" shows the first event of the batch that a sink is stuck on.

Example: cygnet skip history 9f3c51d2a07be614-1042`;

export async function run(args: string[]): Promise<number> {
  const { values, positionals } = parseCall(args, { ...CONFIG_FLAG, ...JSON_FLAG }, ["SINK", "EVENT_ID"]);
  const [sink, eventId] = positionals;
  const result = await withGateway(values.config, (ask) => ask<object>("POST", "/v1/channel/skip", { sink, eventId }));
  report(values.json, result, [`event ${eventId} is now a dead letter of sink "${sink}"`]);
  return 0;
}
