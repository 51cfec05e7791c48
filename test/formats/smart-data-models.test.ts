// The public examples of the Smart Data Models program (CC BY 4.0), read from beside the checkout.
import assert from "node:assert/strict";
import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { freePort } from "../support/basics.ts";
import { TestGateway } from "../support/gateway.ts";
import { TestPostgres, withoutPostgres } from "../support/postgres.ts";
import { root } from "../support/programs.ts";
import { SLOW } from "./live.ts";

const files = globSync(join(root, "../shared/smart-data-models/*/example*.json*")).sort();
const skip = withoutPostgres || (files.length === 0 && "the Smart Data Models examples are not beside this checkout");

function plainValue(attribute) {
  const key = ["value", "object", "languageMap"].find((name) => attribute?.[name] !== undefined);
  if (!key) return attribute;
  return attribute[key]?.["@value"] ?? attribute[key];
}

const found = (values) => values.find((value) => value !== null && value !== undefined) ?? null;

function fromColumns([row], name) {
  const column = name.toLowerCase();
  const isFixed = ["time", "gateway", "extra"].includes(column);
  const columns = ["", "_text", "_number", "_bool", "_json"].map((end) => `${isFixed ? "attr_" : ""}${column}${end}`);
  return found([row.extra?.[name]?.value, ...columns.map((each) => row[each])]);
}

function fromRows(rows, name) {
  const row = rows.find((each) => each.name === name);
  return found([row.extra?.[name]?.value, row.value_number, row.value_text, row.value_bool, row.value_json]);
}

test("every Smart Data Models example lands in PostgreSQL whole, in both layouts", { ...SLOW, skip }, async () => {
  await using postgres = await TestPostgres.start({ fsync: "off" });
  const port = await freePort();
  const sinks = {};
  for (const layout of ["columns", "rows"]) {
    await postgres.query(`CREATE DATABASE "${layout}"`);
    sinks[layout] = { type: "postgres", url: postgres.urlOf(layout), layout, batch: { timeout: "50ms" } };
  }
  await using gateway = await TestGateway.start({ sources: { web: { type: "http", port } }, sinks });
  for (const [index, file] of files.entries()) {
    const request = { method: "POST", headers: { "Fiware-ServicePath": `/${index}` }, body: readFileSync(file) };
    assert.deepEqual(await (await fetch(`http://127.0.0.1:${port}/ingest`, request)).json(), { accepted: 1 }, file);
  }

  for (const [layout, valueIn] of Object.entries({ columns: fromColumns, rows: fromRows })) {
    assert.equal((await gateway.drained(layout)).delivered, files.length);
    for (const [index, file] of files.entries()) {
      const { id, type, "@context": _, ...attributes } = JSON.parse(readFileSync(file, "utf8"));
      const sql = `SELECT * FROM "${type.toLowerCase()}" WHERE service_path = $1 AND entity_id = $2`;
      const rows = await postgres.query(sql, [`/${index}`, id], layout);
      assert.equal(rows.length, layout === "rows" ? Object.keys(attributes).length : 1, file);
      for (const [name, attribute] of Object.entries(attributes)) {
        assert.deepEqual(valueIn(rows, name), plainValue(attribute), `${layout}: ${name} of ${file}`);
      }
    }
  }
});
