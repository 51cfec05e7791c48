// What the tests that run the gateway share.
import { mkdirSync, renameSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { parseJson } from "../../src/event/json.ts";
import { archivedIn } from "../support/archive.ts";
import { until } from "../support/basics.ts";
import type { TestGateway } from "../support/gateway.ts";

export const SLOW = { timeout: 180_000 };

export const archiveSink = (path = "archive") => ({ type: "file", path, batch: { timeout: "10ms" } });

export function jsonLines(text: string) {
  return text.split("\n").filter(Boolean).map(parseJson);
}

export function archived(gateway: TestGateway, path = "archive") {
  return archivedIn(join(gateway.folder.path, path), parseJson);
}

/** Waits for that many events, and gives all that there are. */
export async function archivedAtLeast(gateway: TestGateway, count: number) {
  await until(`${count} events`, async () => (await gateway.status()).sinks.archive.delivered >= count, 120_000);
  await gateway.drained("archive");
  return archived(gateway);
}

export async function deadLetters(gateway: TestGateway) {
  return jsonLines((await gateway.command("dead-letters", "list", "--json")).stdout);
}

/** Puts a whole file in place at once, as a careful writer does. Gives its path. */
export function dropFile(gateway: TestGateway, name: string, content: string | Uint8Array) {
  const [staged, path] = ["staged", name].map((each) => join(gateway.folder.path, each));
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(staged, content);
  renameSync(staged, path);
  return path;
}
