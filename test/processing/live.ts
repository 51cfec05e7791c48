// A real gateway with an HTTP source and two file sinks.
import assert from "node:assert/strict";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { archivedIn } from "../support/archive.ts";
import { freePort, seededRandom, until } from "../support/basics.ts";
import { TestGateway } from "../support/gateway.ts";

export async function prepare(config: object, files: Record<string, string>) {
  const port = await freePort();
  const sink = (path: string) => ({ type: "file", path, batch: { timeout: "20ms" } });
  const sinks = { raw: sink("raw"), cloud: { ...sink("cloud"), routedOnly: true } };
  const gateway = await TestGateway.prepare({ sources: { web: { type: "http", port } }, sinks, ...config }, files);
  async function post(device: string, body: object) {
    const init = { method: "POST", body: JSON.stringify(body), signal: AbortSignal.timeout(30_000) };
    const response = await fetch(`http://127.0.0.1:${port}/ingest/Meter/${device}`, init);
    assert.equal(response.status, 200, await response.text());
    return true;
  }
  /** A file sink may write an event again after a kill, under the same id. */
  async function stored(name: string) {
    await gateway.drained(name);
    const events = new Map(archivedIn(join(gateway.folder.path, name)).map((event) => [event.eventId, event]));
    const sequenceOf = ({ eventId }) => Number(eventId.split("-")[1]);
    return [...events.values()].sort((a, b) => sequenceOf(a) - sequenceOf(b));
  }
  return { gateway, post, stored, [Symbol.asyncDispose]: () => gateway.remove() };
}

export const valuesOf = ({ attrs }) => Object.fromEntries(Object.keys(attrs).map((name) => [name, attrs[name].value]));

/** Sends each device's samples in order, four to a request, and kills the gateway six times meanwhile. */
export async function sendAcrossKills({ gateway, post }, inputs, bodyOf) {
  const total = inputs.flat().length;
  let sent = 0;
  const sending = inputs.map(async (samples) => {
    for (let next = 0; next < samples.length; next += 4) {
      const some = samples.slice(next, next + 4);
      const body = some.map(bodyOf);
      await until("an acknowledgement", () => post(some[0].device, body), 120_000);
      sent += some.length;
    }
  });
  const random = seededRandom(1);
  const sentAtKills = [];
  for (let kill = 1; kill <= 6; kill++) {
    while (sent < (total * kill) / 8) await sleep(1);
    await sleep(random() * 4);
    sentAtKills.push(sent);
    await gateway.stop("SIGKILL");
    await gateway.start();
  }
  await Promise.all(sending);
  assert.ok(sentAtKills.filter((count) => count < total).length >= 3, `killed at ${sentAtKills} of ${total}`);
}
