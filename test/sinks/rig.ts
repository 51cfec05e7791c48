// A gateway with one HTTP source and one sink, named "store".
import assert from "node:assert/strict";
import { stringifyJson } from "../../src/event/json.ts";
import { freePort, until } from "../support/basics.ts";
import { TestGateway } from "../support/gateway.ts";

export const SLOW = { timeout: 120_000 };

const QUICK_DELIVERY = { batch: { timeout: "20ms" }, retry: { intervals: ["100ms"] } };

/** `settings` adds to the configuration. Use it with `await using`. */
export async function startRig(sink: object, settings = {}, files?: Record<string, string>) {
  const port = await freePort();
  const configOf = (store: object) => ({
    sources: { web: { type: "http", port } },
    sinks: { store: { ...QUICK_DELIVERY, ...store } },
    ...settings,
  });
  const gateway = await TestGateway.start(configOf(sink), files);

  async function post(path: string, body: unknown, headers = {}) {
    const response = await fetch(`http://127.0.0.1:${port}${path}`, {
      method: "POST",
      headers: { "content-type": "application/json", connection: "close", ...headers },
      body: typeof body === "string" ? body : stringifyJson(body),
    });
    assert.equal(response.status, 200, await response.text());
  }

  const status = async () => (await gateway.status()).sinks.store;

  return {
    gateway,
    post,
    status,
    /** Sends one reading or a list of them, and returns once they are acknowledged. */
    send: (readings: unknown, { type = "Probe", id = "dev1", headers = {} } = {}) =>
      post(`/ingest/${encodeURIComponent(type)}/${encodeURIComponent(id)}`, readings, headers),
    /** Waits until nothing is queued or parked, and gives the sink's status. */
    drained: () => gateway.drained("store", 60_000),
    /** Waits until the sink is in that state, and gives its status. */
    becomes: (state: "waiting" | "parked") =>
      until(`the sink to be ${state}`, async () => {
        const now = await status();
        assert.equal(now.state, state, JSON.stringify(now));
        return now;
      }),
    deadLetters: async () => (await (await gateway.admin("/v1/dead-letters")).json()).letters,
    /** Starts again on the same channel, with other options for the sink if they are given. */
    async restart(signal: NodeJS.Signals = "SIGTERM", store = sink) {
      await gateway.stop(signal);
      gateway.configure(configOf(store));
      await gateway.start();
    },
    [Symbol.asyncDispose]: () => gateway.remove(),
  };
}

/** Readings whose `seq` counts from `first`. */
export const numbered = (first: number, count: number) =>
  Array.from({ length: count }, (_, at) => ({ seq: first + at }));

export const range = (first: number, count: number) => numbered(first, count).map(({ seq }) => seq);
