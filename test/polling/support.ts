import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { parseJson } from "../../src/event/json.ts";
import { until } from "../support/basics.ts";
import type { TestGateway } from "../support/gateway.ts";

export const toFiles = { out: { type: "file", path: "out", batch: { timeout: 0 } } };

export const valuesOf = ({ attrs }) =>
  Object.fromEntries(Object.entries(attrs).map(([name, { value }]) => [name, value]));

export const jsonLines = (text: string) => text.split("\n").slice(0, -1).map(parseJson);

/** What `toFiles` has been given so far, in order. */
export function stored(gateway: TestGateway, entityId?: string) {
  const files = globSync(join(gateway.folder.path, "out/**/*.*json*")).sort();
  const events = files.flatMap((file) => jsonLines(readFileSync(file, "utf8")));
  return events.filter((event) => entityId === undefined || event.entityId === entityId);
}

export async function storesMore(gateway: TestGateway, entityId: string, count = 1) {
  const wanted = stored(gateway, entityId).length + count;
  await until(`${count} more events of ${entityId}`, () => stored(gateway, entityId).length >= wanted);
}

/** Waits until a device of the source `plc` passes the test, and gives its status. */
export function deviceWhen(gateway: TestGateway, name: string, test: (status) => unknown) {
  return until(`the status of ${name}`, async () => {
    const status = (await gateway.status()).sources.plc.devices[name];
    if (!test(status)) throw new Error(JSON.stringify(status));
    return status;
  });
}
