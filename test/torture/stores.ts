// The stores under test. A new one is an entry in STORES.
import { join } from "node:path";
import { createClient } from "@libsql/client";
import { TestPostgres, withoutPostgres } from "../support/postgres.ts";
import { TestProxy } from "../support/proxy.ts";
import { hub } from "./hub.ts";
import { mariadb } from "./mariadb.ts";
import { mongodb } from "./mongodb.ts";
import { TABLES } from "./senders.ts";

export interface Row {
  entity_id: string;
  seq: number;
  event_id: string;
}

export interface Store extends AsyncDisposable {
  /** For the gateway's configuration. */
  sink: object;
  /** Only for a store across a link. `commit` matches the request that makes a write final. */
  server?: { link: TestProxy; commit: RegExp; stop(asCrash: boolean): Promise<void>; start(): Promise<void> };
  /** In the order in which they were written. The gateway has stopped by then. */
  rows(table: string): Promise<Row[]>;
}

/** `folder` is on the gateway's disk, and shares its faults. */
export const STORES: Record<string, (folder: string) => Promise<Store>> = {
  async postgres() {
    if (withoutPostgres) throw new Error(`the store "postgres" ${withoutPostgres}`);
    const postgres = await TestPostgres.start();
    // A table has no order of its own, so these number their rows as they arrive.
    const columns = `arrival bigserial, time timestamptz, entity_id text, entity_type text, service_path text,
      gateway text, received_at timestamptz, event_id text, extra json`;
    for (const table of TABLES) await postgres.query(`CREATE TABLE ${table} (${columns})`);
    const link = await TestProxy.start(postgres.port);
    return {
      sink: { type: "postgres", url: postgres.urlOf("postgres", "postgres", link.port) },
      server: {
        link,
        // The usual write has no COMMIT, and is final at the Sync after its last CopyDone.
        commit: /commit\0|c\0\0\0.S\0\0\0/i,
        stop: (asCrash) => (asCrash ? postgres.kill() : postgres.stop()),
        start: () => postgres.start(),
      },
      rows: (table) => postgres.query(`SELECT entity_id, seq, event_id FROM ${table} ORDER BY arrival`),
      async [Symbol.asyncDispose]() {
        await link[Symbol.asyncDispose]();
        await postgres.remove();
      },
    };
  },

  async libsql(folder) {
    const url = `file:${join(folder, "history.db")}`;
    return {
      sink: { type: "libsql", url },
      async rows(table) {
        const client = createClient({ url });
        const query = client.execute(`SELECT entity_id, seq, event_id FROM ${table} ORDER BY rowid`);
        return (await query.finally(() => client.close())).rows;
      },
      async [Symbol.asyncDispose]() {},
    };
  },

  hub,
  mariadb,
  mongodb,
};
