import assert from "node:assert/strict";
import { test } from "node:test";
import * as v from "valibot";
import { sinkOptions } from "../../src/config/sinks.ts";

test("options with which a sink would lose or expose events are refused by their key", () => {
  const postgres = { type: "postgres", url: "postgres://db/iot" };
  const mysql = { type: "mysql", url: "mysql://db/iot" };
  for (const [key, options] of [
    ["dataModel", { ...postgres, dataModel: "by-attribute" }],
    ["dataModel", { ...postgres, layout: "cygnus-row", dataModel: "by-service" }],
    ["dataModel", { ...mysql, layout: "cygnus-row", dataModel: "by-entity-database-schema" }],
    ["layout", { ...postgres, cygnus: { encoding: true } }],
    ["layout", { ...mysql, layout: "cygnus-row", cygnus: { lastData: { mode: "upsert" } } }],
    ["progressTable", { ...postgres, progressTable: "a; b" }],
    ["url", { ...mysql, url: "mysql://db/iot?ssl=true" }],
    ["url", { ...postgres, url: "db:5432" }],
    ["url", { ...postgres, url: "postgres://db/iot?sslmode=no-verify" }],
    ["url", { ...postgres, url: "postgres://db/iot?uselibpqcompat=true&sslmode=require" }],
    ["retention", { type: "libsql", url: "libsql://db", retention: { maxAge: "1d" } }],
    ["url", { type: "http", url: "http://hook/{entityID}" }],
    ["url", { type: "http", url: "http://{entityId}.example.org/" }],
    ["body", { type: "http", url: "http://hook", body: { a: ["{valeus}"] } }],
    ["retention", { ...postgres, retention: { maxAge: "1d" } }],
    ["layout", { ...postgres, layout: "cygnus-row", latest: true }],
    ["headers.a", { type: "http", url: "http://hook", headers: { a: "b\r\nc: d" } }],
  ]) {
    assert.deepEqual(v.safeParse(sinkOptions, options).issues?.map(v.getDotPath), [key], JSON.stringify(options));
  }
});
