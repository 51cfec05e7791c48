import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { Rig } from "../channel/rig.ts";

export const jsonLines = (text: string) =>
  text
    .split("\n")
    .filter(Boolean)
    .map((line) => JSON.parse(line));

/** Runs a command that must succeed, and gives the JSON values that it printed. */
export async function jsonOf(rig: Rig, ...args: string[]) {
  const { code, stdout, stderr } = await rig.gateway.command(...args, "--json");
  assert.equal(code, 0, stderr + stdout);
  return jsonLines(stdout);
}

export async function get(rig: Rig, path: string) {
  return await (await rig.gateway.admin(path)).json();
}

export async function post(rig: Rig, path: string, body: unknown) {
  const text = typeof body === "string" ? body : JSON.stringify(body);
  const response = await fetch(`http://127.0.0.1:${rig.ports.http}${path}`, { method: "POST", body: text });
  await response.text();
  return response.status;
}

export async function startWithRules(rules: object[], sinks: Record<string, object> = { cloud: {} }, more = {}) {
  const rig = await Rig.prepare();
  writeFileSync(join(rig.gateway.folder.path, "rules.json"), JSON.stringify({ rules }));
  rig.configure({}, sinks, { rules: "rules.json", ...more });
  await rig.gateway.start();
  return rig;
}
