import assert from "node:assert/strict";
import { tmpdir } from "node:os";
import { test } from "node:test";
import { withoutMariadb } from "../support/mariadb.ts";
import { withoutMongodb } from "../support/mongodb.ts";
import { isClean } from "./audit.ts";
import { torture } from "./run.ts";

const counts = { kills: 4, "store-restarts": 2, "black-holes": 1, "lost-replies": 2 };

for (const [store, skip] of Object.entries({ mariadb: withoutMariadb, mongodb: withoutMongodb })) {
  test(`a short torture run on ${store} loses nothing, repeats nothing and keeps the order`, {
    timeout: 600_000,
    skip,
  }, async () => {
    const { acknowledged, findings } = await torture({
      counts,
      stores: [store],
      seed: 1,
      folder: tmpdir(),
      readingsPerSecond: 2000,
    });
    assert.ok(acknowledged > 500, `only ${acknowledged} readings were acknowledged`);
    assert.ok(isClean(findings[store]), JSON.stringify(findings[store]));
  });
}
