// A second cygnet as the store: a hub that writes to a local database. A restart of the store is a restart of the hub.
import { join } from "node:path";
import { createClient } from "@libsql/client";
import { freePort } from "../support/basics.ts";
import { TestGateway } from "../support/gateway.ts";
import { TestProxy } from "../support/proxy.ts";
import type { Store } from "./stores.ts";

export async function hub(): Promise<Store> {
  const port = await freePort();
  const gateway = await TestGateway.start({
    sources: { sites: { type: "edges", port } },
    sinks: { history: { type: "libsql", url: "file:history.db", batch: { timeout: "50ms" } } },
  });
  const link = await TestProxy.start(port);
  return {
    sink: { type: "hub", url: `ws://127.0.0.1:${link.port}` },
    server: {
      link,
      // A site masks its bytes, so all that shows of a batch is the head of a binary frame of some length.
      commit: /\x82\xfe/,
      stop: async (asCrash) => void (await gateway.stop(asCrash ? "SIGKILL" : "SIGTERM")),
      start: () => gateway.start(),
    },
    async rows(table) {
      await gateway.drained("history", 600_000);
      const client = createClient({ url: `file:${join(gateway.folder.path, "history.db")}` });
      const query = client.execute(`SELECT entity_id, seq, event_id FROM ${table} ORDER BY rowid`);
      return (await query.finally(() => client.close())).rows;
    },
    async [Symbol.asyncDispose]() {
      await link[Symbol.asyncDispose]();
      await gateway.remove();
    },
  };
}
