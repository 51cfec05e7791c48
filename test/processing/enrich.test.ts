import assert from "node:assert/strict";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import * as v from "valibot";
import { createLog } from "../../src/base/log.ts";
import { Enricher } from "../../src/processing/steps/enrich/enricher.ts";
import { enrichOptions } from "../../src/processing/steps/enrich/options.ts";
import { folderWith } from "../config/support.ts";
import { at, Rig, valuesOf } from "./rig.ts";

const SLOW = { timeout: 120_000 };

async function joined(content: string | Uint8Array, options = {}, input = at(0, {}, "007")) {
  using folder = folderWith({ file: content });
  const enrich = { e: v.parse(enrichOptions, { file: "file", ...options }) };
  const enricher = await Enricher.open({ enrich, baseFolder: folder.path }, { log: createLog({ level: "off" }) });
  return valuesOf(enricher.apply(input));
}

test("a file gives the same row however it was saved", async () => {
  const forms = [
    "entityId,site,height\n7,Other,1\n007,Köln,1234.5\n",
    '\uFEFFsep=;\r\nSites, by device\r\n\r\nsite;ENTITYID;height;\r\n"Köln"; 007 ;1.234,5;\r\n;;;\r\n',
    Buffer.from("\uFEFFentityId\tsite\theight\tnote\n007\tKöln\t1234.5\n", "utf16le"),
    Buffer.from("entityId|site|height\r007|Köln|1234.5", "latin1"),
    gzipSync('[{"entityId": "007", "site": "Köln", "height": 1234.5, "note": null}]'),
    '// by hand\n[ /* first */ {"entityId": "007", "site": "Köln", "height": 1234.5,},\n]',
    '{"007": {"site": "Köln", "height": 1234.5}}',
    '{"entityId": 7, "site": "Other"}\n\n{"entityId": "007", "site": "Köln", "height": 1234.5}\n',
  ];
  for (const form of forms) assert.deepEqual(await joined(form), { site: "Köln", height: 1234.5 }, String(form));
});

test("a join may have several keys and chosen columns, and replaces no attribute", async () => {
  const options = { on: { kind: "entityType", port: "port" }, add: ["unit", "name"], prefix: "p_" };
  const file = "kind,port,unit,name,cost\nMeter,1,V,a,1\nMeter,2,A,b,2\n";
  assert.deepEqual(await joined(file, options, at(0, { port: 2, p_name: "own" })), {
    port: 2,
    p_name: "own",
    p_unit: "A",
  });
  assert.deepEqual(await joined(file, options, at(0, { other: 2 })), { other: 2 });
});

test("a file that can't be trusted is refused whole, with the place and the cause", async () => {
  const cases = [
    ["id,site\n007,a\n", /found no header with "entityId"/],
    ["entityId,site\n007,a,b\n", /line 2: the row has 3 cells/],
    ['entityId,site\n007,"a\n', /line 2: a quoted cell is not closed/],
    ['[{"entityId": "007", "si', /cut off/],
    ['[{"id": "007"}]', /item 1: expected the members "entityId"/],
    ["", /empty/],
  ] as const;
  for (const [content, cause] of cases) await assert.rejects(joined(content), cause);
  await assert.rejects(joined("entityId,site\n007,a\n", { add: ["sight"] }), /"add" names "sight"/);
});

test("a query's answers come in the background, are refreshed, and serve while the store is away", SLOW, async () => {
  const store = { owner: "Ann", state: "silent", asked: [] };
  const queries = {
    parametersOf: (name: string) => (name === "owner" ? ["id"] : undefined),
    async run(_name: string, { id }) {
      store.asked.push(id);
      if (store.state === "silent") await new Promise(() => {});
      if (store.state === "down" || id === "bad") throw new Error("no link");
      return id === "dev1"
        ? [
            { id, owner: store.owner },
            { id, owner: "second" },
          ]
        : [];
    },
  };
  const enrich = { e: v.parse(enrichOptions, { query: "owner", on: { id: "entityId" }, refresh: "30s" }) };
  const rig = await Rig.start({ enrich, queries });
  async function ownerAfter(ms: number, device = "dev1") {
    await rig.advance(ms);
    assert.ok(await rig.send(at(0, { n: 1 }, device)));
    return rig.values().at(-1).owner;
  }
  assert.deepEqual([await ownerAfter(0), await ownerAfter(2000)], [undefined, undefined]);
  store.state = "up";
  await rig.restart();
  store.asked = [];
  for (const device of ["bad", "dev2", "dev1", "dev1"]) await ownerAfter(0, device);
  assert.deepEqual([await ownerAfter(2000), await ownerAfter(0, "dev2")], ["Ann", undefined]);
  assert.deepEqual(rig.values().at(-2), { n: 1, owner: "Ann" });
  await rig.advance(5000);
  assert.deepEqual(store.asked, ["bad", "dev2", "dev1"]);

  [store.owner, store.state] = ["Bob", "down"];
  await rig.restart();
  assert.deepEqual([await ownerAfter(40_000), await ownerAfter(2000)], ["Ann", "Ann"]);
  assert.match(rig.status.enrich.e.problem, /query "owner" failed: no link/);
  store.state = "up";
  assert.deepEqual([await ownerAfter(7000), rig.status.enrich.e.problem], ["Bob", undefined]);
});
