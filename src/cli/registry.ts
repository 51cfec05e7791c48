import type { Command } from "./command.ts";

export const commands = new Map<string, [summary: string, load: () => Promise<Command>]>([
  ["run", ["runs the gateway", () => import("./run.ts")]],
  ["check", ["checks the configuration, and can try its connections", () => import("./check.ts")]],
  ["explain", ["shows what one message becomes", () => import("./explain.ts")]],
  ["status", ["shows what came in, what waits and what is stuck", () => import("./status.ts")]],
  ["dead-letters", ["lists, replays or purges what could not be read or delivered", () => import("./dead-letters.ts")]],
  ["skip", ["turns a stuck event into a dead letter", () => import("./skip.ts")]],
  ["channel", ["verifies or backs up the channel, and moves or forgets a backlog", () => import("./channel.ts")]],
  ["import-cygnus", ["prints the configuration that does what a Cygnus agent did", () => import("./import-cygnus.ts")]],
  ["service", ["prints a hardened systemd unit", () => import("./service.ts")]],
]);
