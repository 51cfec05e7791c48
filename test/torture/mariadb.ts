import { TestMariadb, withoutMariadb } from "../support/mariadb.ts";
import { TestProxy } from "../support/proxy.ts";
import { TABLES } from "./senders.ts";
import type { Store } from "./stores.ts";

export async function mariadb(): Promise<Store> {
  if (withoutMariadb) throw new Error(`the store "mariadb" ${withoutMariadb}`);
  const server = await TestMariadb.start();
  const columns = `arrival bigint AUTO_INCREMENT PRIMARY KEY, time datetime(6), entity_id text, event_id text, extra json`;
  await server.query("CREATE DATABASE plant");
  for (const table of TABLES) await server.query(`CREATE TABLE ${table} (${columns})`, "plant");
  const link = await TestProxy.start(server.port);
  return {
    sink: { type: "mysql", url: server.urlOf("plant", "root", link.port) },
    server: {
      link,
      commit: /COMMIT/,
      stop: (asCrash) => (asCrash ? server.kill() : server.stop()),
      start: () => server.start(),
    },
    rows: (table) => server.query(`SELECT entity_id, seq, event_id FROM ${table} ORDER BY arrival`, "plant"),
    async [Symbol.asyncDispose]() {
      await link[Symbol.asyncDispose]();
      await server.remove();
    },
  };
}
