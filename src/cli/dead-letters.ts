import { deadLetterCount } from "../admin/console/wording.ts";
import type { PublicLetter } from "../admin/dead-letter-routes.ts";
import { UsageError } from "../base/errors.ts";
import { printable } from "../base/log.ts";
import { stringifyJson } from "../event/json.ts";
import type { Status } from "../gateway/status.ts";
import type { ReplayResult } from "../intake/replay.ts";
import { type Ask, withGateway } from "./admin-client.ts";
import { CONFIG_FLAG, JSON_FLAG, parseCall, print, report, TEXT_FLAG as TEXT } from "./command.ts";
import { withProgress } from "./progress.ts";

export const help = `Usage: cygnet dead-letters list|replay|purge [--config FILE] [--json] [filters]

  list     shows the events that a sink rejected and the messages that could not be read; --json prints one a line
  replay   queues them again; a message goes through today's inputs and rules
  purge    discards them for good

Filters, of which a letter must pass all:
  --sink NAME   --source NAME   --reason TEXT   --older-than 7d   --newer-than 1h   --id NUMBER

For replay:
  --rules       takes rejected events through today's rules too; no value is scaled, mapped or computed again
  --from NAME   with --rules, the source that the events came from, where the rules depend on it

Example: cygnet dead-letters replay --sink history --reason "check constraint"`;

const FILTERS = { sink: TEXT, source: TEXT, reason: TEXT, "older-than": TEXT, "newer-than": TEXT, id: TEXT };

const REPLAY_FLAGS = { rules: { type: "boolean" }, from: TEXT } as const;

type Filter = Record<string, string | undefined>;

function describe(letter: PublicLetter): string {
  const subject =
    "event" in letter
      ? `sink ${letter.sink}  event ${letter.event.eventId} of ${letter.event.entityType} ${letter.event.entityId}`
      : `source ${letter.source}  ${stringifyJson(letter.message).slice(0, 200)}`;
  return `${letter.id}  ${letter.time}  ${printable(subject)}\n    ${printable(letter.reason)}`;
}

async function list(ask: Ask, filter: Filter, json: boolean): Promise<number> {
  let listed = 0;
  for (let after: number | null = 0; after !== null; ) {
    const query: Filter = { ...filter, after: String(after) };
    const page = await ask<{ letters: PublicLetter[]; nextAfter: number | null }>("GET", "/v1/dead-letters", query);
    for (const letter of page.letters) print(json ? stringifyJson(letter) : describe(letter));
    listed += page.letters.length;
    after = page.nextAfter;
  }
  if (listed === 0 && !json) print("no dead letters");
  return 0;
}

function changeLetters<T>(ask: Ask, action: "replay" | "purge", filter: Filter): Promise<T> {
  const progress = async () => `${deadLetterCount(await ask<Status>("GET", "/v1/status"))} dead letters are left`;
  return withProgress(progress, ask<T>("POST", `/v1/dead-letters/${action}`, filter));
}

async function replay(ask: Ask, filter: Filter, json: boolean): Promise<number> {
  const result = await changeLetters<ReplayResult>(ask, "replay", filter);
  const failures = result.failures.map(({ id, reason }) => `  ${id}: ${reason}`);
  report(json, result, [
    `replayed ${result.replayed}, and kept ${result.failed} that could not be replayed`,
    ...failures,
  ]);
  return result.failed > 0 ? 1 : 0;
}

async function purge(ask: Ask, filter: Filter, json: boolean): Promise<number> {
  const result = await changeLetters<{ purged: number }>(ask, "purge", filter);
  report(json, result, [`purged ${result.purged}`]);
  return 0;
}

const actions = new Map(Object.entries({ list, replay, purge }));

export function run(args: string[]): Promise<number> {
  const { values, positionals } = parseCall(args, { ...CONFIG_FLAG, ...JSON_FLAG, ...FILTERS, ...REPLAY_FLAGS }, [
    "list, replay or purge",
  ]);
  const action = actions.get(positionals[0] ?? "");
  if (!action) throw new UsageError(`unknown action "${positionals[0]}": use list, replay or purge`);
  const { config, json, rules, "older-than": olderThan, "newer-than": newerThan, ...filter } = values;
  if (action !== replay && (rules || filter.from)) throw new UsageError("--rules and --from are only for replay");
  return withGateway(config, (ask) =>
    action(ask, { ...filter, olderThan, newerThan, rules: rules ? "true" : undefined }, json),
  );
}
