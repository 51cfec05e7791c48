import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { loadPoints } from "../../src/sources/modbus/register-list.ts";
import { scratchFolder } from "../support/basics.ts";

/** Each point's place, and what it makes of the registers 0x0000 0x41AC. */
function read(content: string | Buffer, options = {}) {
  using folder = scratchFolder();
  writeFileSync(join(folder.path, "list.csv"), content);
  const device = { pointsFile: { file: "list.csv", columns: {}, ...options }, points: {}, byteOrder: "ABCD" };
  const [points] = loadPoints([device], folder.path).points;
  const data = Buffer.from([0, 0, 0x41, 0xac]);
  return points.map((point) => [point.name, point.table, point.address, point.read(data, 2 - point.count)]);
}

const POINTS = [
  ["flow", "holding", 0, 21.5],
  ["Füllstand", "input", 16, 1681.2],
  ["running", "coil", 3, false],
];
const CLEAN =
  "name,table,address,as,byteOrder,scale\nflow,holding,0,f32,CDAB,\nFüllstand,input,16,i16,,0.1\nrunning,coil,3,,,\n";
const VENDORS = `Pump controller; register map

No.;Parameter Name;Modbus Address;Register Type;Data Type;Word Order;Length;Factor;Unit;Description
Process values
1;flow;0x0000;Holding Register;FLOAT;CD AB;2;1;m3/h;"two
lines; of text"
2;Reserved;0x0002;Holding Register;;;;;;
;;;;;;;;;
3;Füllstand;10H;FC04;INT16;-;1;0,1;m;
4;running;3;Coil;BOOL;;1;1;;
`;

for (const [kind, content, options] of [
  ["a clean list", CLEAN],
  ["a vendor's, with a title, captions and other words", VENDORS],
  ["one saved by Excel", Buffer.from(`sep=;\r\n${VENDORS.replaceAll("\n", "\r\n")}`, "latin1")],
  ["one in UTF-16 with tabs", Buffer.from(`\ufeff${CLEAN.replaceAll(",", "\t")}`, "utf16le")],
  [
    "one with a column for each table",
    "name,holding,input,coil,as,byteOrder,scale\nflow,0,,,f32,CDAB,\nFüllstand,,16,,i16,,0.1\nrunning,,,3,,,",
  ],
  [
    "one with Modicon's numbers and its own headings",
    "Signal,Nr,Type,Order,Gain\nflow,40001-40002,REAL,CDAB,1\nFüllstand,300017,INT,,10\nrunning,00004,BOOL,,\n",
    { numbering: "modicon", columns: { address: "nr", divisor: "Gain" } },
  ],
]) {
  test(`${kind} gives the same points`, () => assert.deepEqual(read(content, options), POINTS));
}

test("what a list leaves in doubt is refused with its line and the remedy", () => {
  for (const [content, cause] of [
    ["name,address\nflow,40001", /:2: "flow": 40001 may mean holding 0, .*"numbering"/],
    ["name,address\nflow,1", /:2: "flow": it has no table/],
    ["name,holding,gain\nflow,1,10", /:1: "gain" may multiply or divide/],
    ["name,holding,offset\nflow,1,1", /:1: "offset" may be an address/],
    ["name;holding;scale\nflow;1;1,000", /:2: "flow": "1,000" may have thousands or decimals/],
    ["name,holding,scale\nflow,1,0,1", /:2: the row has 4 cells/],
    ["name,holding,length\nflow,1,2", /:2: "flow": its length of 2 registers does not fit the type u16/],
    ["name,holding,type\nflow,1,bcd", /:2: "flow": expected a data type/],
    ["name,holding\nflow,70000", /:2: "flow": holding: expected a whole number from 0 to 65535/],
    ["name,holding\nflow,1\nflow,2", /:3: an earlier row is named "flow" too/],
    ["a,b\n1,2", /:1: found no CSV header/],
  ]) {
    assert.throws(() => read(content), cause);
  }
});
