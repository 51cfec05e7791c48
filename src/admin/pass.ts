// How commands get into a running gateway. Its configuration won't do: the file may have changed since it was read,
// and may hold only hashes or ask for a client certificate. So the gateway leaves a private note beside its channel.
import { readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import * as v from "valibot";
import type { Config } from "../config/load.ts";
import { text } from "../config/options.ts";

const passSchema = v.object({
  host: text,
  port: v.number(),
  token: text,
  tls: v.optional(v.object({ cert: text })),
});
export type Pass = v.InferOutput<typeof passSchema>;

const pathOf = ({ channel }: Config) => `${channel.path}.admin`;

export function leavePass(config: Config, pass: Pass): void {
  const path = pathOf(config);
  writeFileSync(`${path}~`, JSON.stringify(pass), { mode: 0o600 });
  renameSync(`${path}~`, path);
}

export function removePass(config: Config): void {
  rmSync(pathOf(config), { force: true });
}

/** Undefined if there is none, or this user may not read it. */
export function findPass(config: Config): Pass | undefined {
  try {
    return v.parse(passSchema, JSON.parse(readFileSync(pathOf(config), "utf8")));
  } catch {
    return undefined;
  }
}
