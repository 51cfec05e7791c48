// How commands get into a running gateway. Its configuration won't do: the file may have changed since it was read,
// and may hold only hashes or ask for a client certificate. So the gateway leaves a private note beside its channel.

import { readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import * as v from "valibot";
import { text } from "../base/options.ts";
import { channelPathIn } from "../config/channel-path.ts";
import type { Config } from "../config/load.ts";

const adminTokenSchema = v.object({
  /** The configuration that the gateway runs on. */
  file: v.optional(text),
  host: text,
  port: v.number(),
  token: text,
  tls: v.optional(v.object({ cert: text })),
});
export type AdminToken = v.InferOutput<typeof adminTokenSchema>;

type Place = { channel: { path: string } };

const pathOf = ({ channel }: Place) => `${channel.path}.admin`;

export function leaveAdminToken(config: Config, pass: AdminToken): void {
  const path = pathOf(config);
  writeFileSync(`${path}~`, JSON.stringify(pass), { mode: 0o600 });
  renameSync(`${path}~`, path);
}

export function removeAdminToken(config: Config): void {
  rmSync(pathOf(config), { force: true });
}

/** Undefined if there is none, or this user may not read it. */
export function findAdminToken(config: Place): AdminToken | undefined {
  try {
    return v.parse(adminTokenSchema, JSON.parse(readFileSync(pathOf(config), "utf8")));
  } catch {
    return undefined;
  }
}

/** For a configuration that can't be loaded. */
export function findAdminTokenBeside(file: string): AdminToken | undefined {
  const path = channelPathIn(file);
  const token = path === undefined ? undefined : findAdminToken({ channel: { path } });
  return token?.file === resolve(file) ? token : undefined;
}
