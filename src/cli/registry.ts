import type { Command } from "./command.ts";

export const commands = new Map<string, [summary: string, load: () => Promise<Command>]>([
  ["init", ["writes a commented configuration to start from", () => import("./init.ts")]],
  ["run", ["runs the gateway", () => import("./run.ts")]],
  ["reload", ["has the running gateway read its configuration again", () => import("./reload.ts")]],
  ["check", ["checks the configuration, and can try its connections", () => import("./check.ts")]],
  ["explain", ["shows what one message becomes", () => import("./explain.ts")]],
  ["test", ["runs the examples in the rules files", () => import("./examples.ts")]],
  ["simulate", ["sends the readings of a demo fleet", () => import("./simulate.ts")]],
  ["status", ["shows what came in, what waits and what is stuck", () => import("./status.ts")]],
  ["tap", ["prints events as they are stored", () => import("./tap.ts")]],
  ["browse", ["lists the events that wait for a sink", () => import("./browse.ts")]],
  ["trace", ["shows an event's rules, and its state in each sink", () => import("./trace.ts")]],
  ["pause", ["holds back a sink's events", async () => (await import("./pausing.ts")).pause]],
  ["resume", ["lets a sink go on, and has it retry at once", async () => (await import("./pausing.ts")).resume]],
  ["dead-letters", ["lists, replays or purges what could not be read or delivered", () => import("./dead-letters.ts")]],
  ["skip", ["turns a stuck event into a dead letter", () => import("./skip.ts")]],
  ["channel", ["verifies or backs up the channel, and moves or forgets a backlog", () => import("./channel.ts")]],
  ["import-cygnus", ["prints the configuration that does what a Cygnus agent did", () => import("./import-cygnus.ts")]],
  ["hash-password", ["prints a hash to use in place of a password", () => import("./hash-password.ts")]],
  ["service", ["prints a hardened systemd unit", () => import("./service.ts")]],
]);
