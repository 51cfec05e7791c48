import assert from "node:assert/strict";
import { test } from "node:test";
import { freePort } from "../support/basics.ts";
import { TestGateway } from "../support/gateway.ts";

const asking = (where: object, more = {}) => ({
  sink: "local",
  from: "room",
  where,
  select: ["entity_id"],
  orderBy: [{ time: "asc" }],
  ...more,
});

test("a relative time counts from each run, in a query, a parameter and a default", async () => {
  const port = await freePort();
  const config = {
    sources: { web: { type: "http", port } },
    sinks: { local: { type: "libsql", url: "file:history.db", batch: { timeout: 0 } } },
    queries: {
      past: asking({ time: { gte: "now-1.5h", lte: "now" } }),
      since: asking({ time: { gt: "{since}" } }),
      typed: asking({ time: { gt: "{since}" } }, { parameters: { since: { type: "time", default: "now-30m" } } }),
      "since-text": asking({ seen: { gt: "{since}" } }),
      word: asking({ note: { eq: "now" } }),
    },
  };
  await using gateway = await TestGateway.start(config);
  const ask = (query: string) => gateway.admin(`/v1/queries/${query}`);
  const ids = async (query: string) => (await (await ask(query)).json()).map((row) => row.entity_id).join();
  async function send(id: string, minutes: number, note = "-") {
    const time = new Date(Date.now() + minutes * 60_000).toISOString();
    await fetch(`http://127.0.0.1:${port}/ingest/Room/${id}`, {
      method: "POST",
      body: JSON.stringify({ time, seen: time, note }),
    });
    await gateway.drained("local");
  }
  await send("day", -1440, "now");
  await send("hour", -60);
  await send("future", 120);
  assert.equal(await ids("past"), "hour");
  await send("latest", 0);
  assert.equal(await ids("past"), "hour,latest");
  assert.equal(await ids("since?since=now-1w"), "day,hour,latest,future");
  assert.equal(await ids("since?since=now+1h"), "future");
  assert.equal(await ids("typed"), "latest,future");
  assert.equal(await ids("since-text?since=now-2h"), "hour,latest,future");
  assert.equal(await ids("word"), "day");
  assert.equal((await ask("since?since=now-5min")).status, 400);

  gateway.configure({ ...config, queries: { past: asking({ time: { gte: "now-5" } }) } });
  assert.match(
    (await gateway.command("check")).stderr,
    /cygnet\.json:\d+: "queries\.past\.where\.time\.gte": cannot read "now-5"/,
  );
});
