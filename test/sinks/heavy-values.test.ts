// What sinks make of packed values is what they make of the parsed ones.

import assert from "node:assert/strict";
import { test } from "node:test";
import { isDeepStrictEqual } from "node:util";
import { BSON } from "mongodb";
import { parseJson, stringifyReversibly } from "../../src/event/json.ts";
import { pack } from "../../src/event/packed.ts";
import { OdditySearch } from "../../src/sinks/heavy-values.ts";
import { messageBytes } from "../../src/sinks/mongodb/spliced.ts";
import { prepareBson, toBson } from "../../src/sinks/mongodb/values.ts";
import { inQuotes } from "../../src/sinks/text.ts";

const packedOf = (value) => pack(Array.isArray(value), stringifyReversibly(value), parseJson);
const eventOf = (value) => ({ attrs: [{ name: "a", value }] });
const many = Array.from({ length: 60_000 }, (_, n) => ({ n }));
/** Long enough to be gone through in pieces, with `last` at the end of a long member of its own. */
const around = (last) => ({ first: many, inner: [[...many, last]] });

test("a search finds one oddity among very many values, and goes through them only beforehand", async () => {
  let leaves = 0;
  const search = new OdditySearch({
    isOddLeaf: (leaf) => ++leaves > 0 && leaf === "odd",
    isOddName: (name) => name === "$",
    deepest: 5,
  });
  for (const [last, isOdd] of [
    ["even", false],
    ["odd", true],
    [{ $: 1 }, true],
    [[[1]], false],
    [[[[1]]], true],
  ]) {
    const value = packedOf(around(last));
    await search.prepare([eventOf(value)]);
    const before = leaves;
    assert.deepEqual([search.finds(value), leaves], [isOdd, before]);
    assert.equal(search.finds(around(last)), isOdd);
  }
});

test("a packed value becomes the same BSON, unless no document has the room for it", async () => {
  const bytesOf = (value) => BSON.serialize({ value: toBson(value) });
  for (const last of [1, 2n ** 60n, { _bsontype: "Long" }, { $ref: "x" }]) {
    const value = packedOf(around(last));
    await prepareBson([eventOf(value)]);
    assert.ok(isDeepStrictEqual(bytesOf(value), bytesOf(around(last))));
    assert.equal(toBson(value) === undefined, last.$ref !== undefined);
  }
  const pairs = Array(400_000).fill([1, 2]);
  assert.ok(isDeepStrictEqual(bytesOf(packedOf(pairs)), bytesOf(pairs)));
  assert.ok(Math.abs(messageBytes({ value: toBson(packedOf(pairs)) }) - bytesOf(pairs).length) < 1000);
  const twice = pack(false, `{"a":1,"list":${JSON.stringify(many)},"a":2}`, parseJson);
  assert.ok(isDeepStrictEqual(bytesOf(twice), bytesOf({ list: many, a: 2 })));
  assert.equal(toBson(packedOf(Array(2_000_000).fill(0.5))), undefined);
});

test("a long text is quoted as a short one", () => {
  for (const quote of ['"', "'"]) {
    const part = `é😀"'\\`;
    assert.ok(
      inQuotes(part.repeat(100_000), quote) === quote + inQuotes(part, quote).slice(1, -1).repeat(100_000) + quote,
    );
  }
  assert.equal(inQuotes(`a'"\\`, "'"), `'a\\'"\\\\'`);
});
