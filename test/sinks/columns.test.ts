// The SQL sinks' short cut from a segment's columns to rows must give what the ordinary way gives.
import assert from "node:assert/strict";
import { test } from "node:test";
import { ColumnEvent } from "../../src/event/column-event.ts";
import { encodeSegment, eventReader } from "../../src/event/segment-text.ts";
import { libsqlDialect } from "../../src/sinks/libsql/dialect.ts";
import { mysqlDialect } from "../../src/sinks/mysql/dialect.ts";
import { copyMessages } from "../../src/sinks/postgres/copy-data.ts";
import { postgresDialect } from "../../src/sinks/postgres/dialect.ts";
import { fillColumns } from "../../src/sinks/sql/columns-layout.ts";
import { RowBuilder, SHARED_COLUMNS } from "../../src/sinks/sql/row-builder.ts";
import { seededRandom } from "../support/basics.ts";

const NAMES = ["level", "Level", "state", "time", "a b", "a_b", "extra"];
const ODD_VALUES = [null, true, "on", "nul\0", "\ud800", 2n ** 70n, 2 ** 53, 0.1, [1], { a: 1 }, -0];
const log = { warnRarely() {}, info() {}, warn() {}, debug() {} };

function segmentsOf(random: () => number) {
  const pick = (items) => items[Math.floor(random() * items.length)];
  const shapes = [0, 1, 2].map(() =>
    NAMES.filter(() => random() < 0.4).map((name) => ({
      name,
      type: pick([undefined, "Number"]),
      usual: pick([7, "ok"]),
    })),
  );
  const entry = () => ({
    gateway: "edge",
    receivedAt: "2026-03-01T10:00:00.000Z",
    reading: {
      service: "default",
      servicePath: "/",
      entityType: "Tank",
      entityId: random() < 0.05 ? "nul\0" : "tank1",
      attrs: pick(shapes).map(({ name, type, usual }) => ({
        name,
        type,
        value: random() < 0.1 ? pick(ODD_VALUES) : usual,
      })),
    },
  });
  return [0, 1, 2].map(() => encodeSegment(Array.from({ length: 20 }, entry)));
}

function planOf(texts: string[], dialect, maxColumns: number, inColumns: boolean) {
  const events = texts.flatMap((text) => {
    const next = eventReader(text, "epoch", inColumns);
    return Array.from({ length: 20 }, (_, index) => next(index));
  });
  assert.equal(events[0] instanceof ColumnEvent, inColumns);
  const columns = new Map();
  // As a sink does: it adds the columns that are asked for, and plans again.
  for (let known; ; known = { columns }) {
    const builder = new RowBuilder(
      { dialect, fixedColumns: SHARED_COLUMNS, maxColumns, log },
      { table: "tank" },
      known,
    );
    fillColumns(builder, events, dialect);
    const { steps, changes } = builder.plan();
    if (changes.length === 0) return { columns, rows: steps.flatMap(({ rows }) => rows.map((row) => Array.from(row))) };
    for (const { name, type } of changes[0].columns) columns.set(name, { name, type: dialect.newTypes[type].type });
  }
}

for (const [store, dialect] of Object.entries({ postgresDialect, mysqlDialect, libsqlDialect })) {
  test(`events in columns give the same rows as ordinary ones, with ${store}`, () => {
    for (let seed = 1; seed <= 200; seed++) {
      const texts = segmentsOf(seededRandom(seed));
      const maxColumns = seed % 4 === 0 ? 11 : 100;
      assert.deepEqual(
        planOf(texts, dialect, maxColumns, true),
        planOf(texts, dialect, maxColumns, false),
        `seed ${seed}`,
      );
    }
  });
}

test("COPY spells each number as JavaScript does", () => {
  const random = seededRandom(1);
  const randomly = () => Number(((random() - 0.5) * 10 ** (random() * 14 - 4)).toFixed(Math.floor(random() * 6)));
  const edges = [0, -0, 0.001, -0.001, 0.0005, 0.1 + 0.2, 100, 2147483.647, -2147483.648, 2147483.648, 1e21, 5e-324];
  const numbers = [...edges, -1.2345678901234567e-6, -Number.MAX_VALUE, ...Array.from({ length: 50_000 }, randomly)];
  const messages = copyMessages({ columns: ["n"], rows: numbers.map((number) => [number]) });
  assert.deepEqual(messages.subarray(5, -5).toString().trimEnd().split("\n"), numbers.map(String));
});
