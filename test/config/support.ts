import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { UsageError } from "../../src/base/errors.ts";
import { loadConfig } from "../../src/config/load.ts";
import { scratchFolder } from "../support/basics.ts";

type Content = string | Uint8Array | object;

/** A scratch folder with these files; an object is written as JSON. Use it with `using`. */
export function folderWith(files: Record<string, Content>) {
  const folder = scratchFolder();
  for (const [name, content] of Object.entries(files)) {
    const isRaw = typeof content === "string" || content instanceof Uint8Array;
    writeFileSync(join(folder.path, name), isRaw ? content : JSON.stringify(content, null, 2));
  }
  return folder;
}

/** Loads `config` as cygnet.json. A mistake's message has no folder in it. */
export function load(config: Content, env = {}, files: Record<string, Content> = {}) {
  using folder = folderWith({ "cygnet.json": config, ...files });
  try {
    return loadConfig(join(folder.path, "cygnet.json"), env);
  } catch (error) {
    error.message = error.message.replaceAll(`${folder.path}/`, "");
    throw error;
  }
}

export function mistakeOf(work: () => unknown): string {
  try {
    work();
  } catch (error) {
    assert.ok(error instanceof UsageError, error.stack);
    return error.message;
  }
  assert.fail("it was accepted");
}

export const FILE_SINK = { type: "file", path: "out" };

/** File sinks with these names, each with its own folder. */
export const fileSinks = (...names: string[]) =>
  Object.fromEntries(names.map((path) => [path, { ...FILE_SINK, path }]));

/** The rules of these files, applied in turn, with the sinks `a`, `b` and the routed-only `c`. */
export function rulesOf(...files: Content[]) {
  const named = Object.fromEntries(files.map((content, index) => [`rules${index || ""}.json`, content]));
  const sinks = { ...fileSinks("a", "b"), c: { ...FILE_SINK, routedOnly: true } };
  return load({ gatewayId: "gw", rules: Object.keys(named), sinks }, {}, named).rules;
}

export function reading(fields = {}, names = ["x"]) {
  const attrs = names.map((name, value) => ({ name, value }));
  return { service: "default", servicePath: "/", entityId: "dev1", entityType: "Thing", attrs, ...fields };
}
