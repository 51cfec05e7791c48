import { TestMongodb, withoutMongodb } from "../support/mongodb.ts";
import { TestProxy } from "../support/proxy.ts";
import type { Store } from "./stores.ts";

export async function mongodb(): Promise<Store> {
  if (withoutMongodb) throw new Error(`the store "mongodb" ${withoutMongodb}`);
  const server = await TestMongodb.start();
  const link = await TestProxy.start(server.port);
  return {
    sink: { type: "mongodb", url: server.urlOf("plant", link.port) },
    server: {
      link,
      commit: /insert\0/,
      stop: (asCrash) => (asCrash ? server.kill() : server.stop()),
      start: () => server.start(),
    },
    rows: (table) => server.documents("plant", table),
    async [Symbol.asyncDispose]() {
      await link[Symbol.asyncDispose]();
      await server.remove();
    },
  };
}
