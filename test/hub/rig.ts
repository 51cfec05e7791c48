// A hub and its sites, as users run them.
import { join } from "node:path";
import { archivedIn } from "../support/archive.ts";
import { freePort, until } from "../support/basics.ts";
import { type Launch, TestGateway } from "../support/gateway.ts";

export const SLOW = { timeout: 180_000 };
export const passwordOf = (site: string) => `secret-of-${site}`;
export const usersOf = (...sites: string[]) => Object.fromEntries(sites.map((site) => [site, passwordOf(site)]));
export const range = (from: number, count: number) => Array.from({ length: count }, (_, index) => from + index);

/** `source` adds to the options of its `edges` source. It keeps what it gets in files. */
export async function startHub({ source = {}, ...more }: Record<string, object | string> = {}, files = {}) {
  const port = await freePort();
  const configOf = (changes) => ({
    sources: {
      sites: { type: "edges", port, users: usersOf("plant-7", "plant-8"), ...(source as object), ...changes },
    },
    sinks: { store: { type: "file", path: "out", batch: { timeout: 0 } } },
    ...more,
  });
  const gateway = await TestGateway.start(configOf({}), files);
  const events = () => archivedIn(join(gateway.folder.path, "out"));
  const sites = async () => (await (await gateway.admin("/v1/sites")).json()).sites;
  return Object.assign(gateway, {
    port,
    events,
    sites,
    numbers: () => events().map(({ attrs }) => attrs.n?.value),
    /** Waits until the site's line passes the test, and gives it. */
    siteWhere: (name: string, test) =>
      until(`the site ${name} to pass ${test}`, async () => {
        const site = (await sites()).find((each) => each.name === name);
        if (!test(site)) throw new Error(JSON.stringify(site));
        return site;
      }),
    async reloadWith(changes: object) {
      gateway.configure(configOf(changes));
      await (await gateway.admin("/v1/reload", { method: "POST" })).text();
    },
  });
}

/** `sink` adds to the options of its `hub` sink. */
export async function startSite(
  name: string,
  hubPort: number,
  { sink = {}, sources = {}, ...more } = {},
  files = {},
  launch?: Launch,
) {
  const port = await freePort();
  const login = { url: `ws://127.0.0.1:${hubPort}`, user: name, password: passwordOf(name) };
  const config = {
    gatewayId: name,
    sources: { web: { type: "http", port }, ...sources },
    sinks: { hub: { type: "hub", ...login, batch: { timeout: "20ms" }, retry: { intervals: ["200ms"] }, ...sink } },
    ...more,
  };
  const gateway = await TestGateway.start(config, files, launch);
  async function post(path: string, body: unknown) {
    const response = await fetch(`http://127.0.0.1:${port}/ingest/${path}`, {
      method: "POST",
      body: JSON.stringify(body),
    });
    const text = await response.text();
    if (!response.ok) throw new Error(text);
  }
  return Object.assign(gateway, {
    post,
    /** Numbered readings, with noise that does not compress. */
    send: (from: number, count: number) =>
      post(
        "Pump/p1",
        range(from, count).map((n) => ({ n, noise: Math.random() })),
      ),
    sink: async () => (await gateway.status()).sinks.hub,
    waitsWith: (cause: RegExp) =>
      until(`the sink to wait with ${cause}`, async () => {
        const { state, lastError } = (await gateway.status()).sinks.hub;
        if (state !== "waiting" || !cause.test(lastError)) throw new Error(`${state}: ${lastError}`);
        return true;
      }),
  });
}
