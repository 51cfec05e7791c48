import { resolve } from "node:path";
import type { Verification } from "../admin/channel-routes.ts";
import { UsageError } from "../base/errors.ts";
import { type Ask, withGateway } from "./admin-client.ts";
import { CONFIG_FLAG, JSON_FLAG, parseCall, report } from "./command.ts";
import { withProgress } from "./progress.ts";

export const help = `Usage: cygnet channel ACTION [--config FILE] [--json]

  verify          checks every checksum and the file's structure; exits with 1 if anything is damaged
  backup FILE     writes a consistent copy to a new file
  move OLD NEW    hands the backlog, dead letters and progress marks of a renamed sink to its new name
  forget SINK     discards what is kept for a sink that left the configuration
  seen SINK       takes down the notice that a full channel has dropped that sink's events

Each works whether or not the gateway is running.

Example: cygnet channel backup /mnt/usb/channel.db`;

interface Action {
  names: string[];
  run(ask: Ask, args: string[]): Promise<{ result: object; lines: string[]; failed?: boolean }>;
}

type Backlog = { queued: number; parked: number; dead: number };
const describe = ({ queued, parked, dead }: Backlog) => `${queued + parked} events and ${dead} dead letters`;

const actions = new Map<string, Action>(
  Object.entries({
    verify: {
      names: [],
      async run(ask) {
        const result = await ask<Verification>("POST", "/v1/channel/verify");
        const verdict = `${result.ok ? "ok" : "damaged"}: checked ${result.segments} segments with ${result.events} events`;
        return { result, lines: [...result.problems, verdict], failed: !result.ok };
      },
    },
    backup: {
      names: ["FILE"],
      async run(ask, [file = ""]) {
        const result = await ask<{ path: string; bytes: number }>("POST", "/v1/channel/backup", {
          path: resolve(file),
        });
        return { result, lines: [`wrote ${result.bytes} bytes to ${result.path}`] };
      },
    },
    move: {
      names: ["OLD", "NEW"],
      async run(ask, [from, to]) {
        const result = await ask<Backlog>("POST", "/v1/channel/move", { from, to });
        return { result, lines: [`moved ${describe(result)} from "${from}" to "${to}"`] };
      },
    },
    forget: {
      names: ["SINK"],
      async run(ask, [sink]) {
        const result = await ask<Backlog>("POST", "/v1/channel/forget", { sink });
        return { result, lines: [`forgot "${sink}", and discarded ${describe(result)}`] };
      },
    },
    seen: {
      names: ["SINK"],
      async run(ask, [sink]) {
        const result = await ask<{ seen: number }>("POST", "/v1/channel/seen", { sink });
        return { result, lines: [`took down the notice of ${result.seen} dropped events`] };
      },
    },
  } satisfies Record<string, Action>),
);

export async function run(args: string[]): Promise<number> {
  const flags = { ...CONFIG_FLAG, ...JSON_FLAG };
  const [name = ""] = parseCall(args, flags, ["ACTION", "[…]", "[…]"]).positionals;
  const action = actions.get(name);
  if (!action) throw new UsageError(`unknown action "${name}": use ${[...actions.keys()].join(", ")}`);
  const { values, positionals } = parseCall(args, flags, ["ACTION", ...action.names]);
  const { result, lines, failed } = await withGateway(values.config, (ask) =>
    withProgress(() => `channel ${name} is under way`, action.run(ask, positionals.slice(1))),
  );
  report(values.json, result, lines);
  return failed ? 1 : 0;
}
