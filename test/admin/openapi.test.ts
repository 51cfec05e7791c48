import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { createAdminApp } from "../../src/admin/app.ts";
import { loadConfig } from "../../src/config/load.ts";
import { cygnusRoutes } from "../../src/cygnus/routes/routes.ts";
import { apiOf } from "../../src/gateway/api.ts";
import { Gateway } from "../../src/gateway/gateway.ts";
import { TestGateway } from "../support/gateway.ts";
import { root } from "../support/programs.ts";

test("routing/openapi.json lists exactly the routes that are served", async () => {
  await using prepared = await TestGateway.prepare({ sinks: { archive: { type: "file", path: "archive" } } });
  const gateway = await Gateway.open(loadConfig(prepared.configPath), { isForCommand: true });
  const { routes } = createAdminApp(apiOf(gateway), "", cygnusRoutes(apiOf(gateway)));
  await gateway.stop();
  const served = routes
    .filter(({ path }) => path !== "/*")
    .map(({ method, path }) => `${method} ${path.replace(/:(\w+)/g, "{$1}")}`);

  const { paths } = JSON.parse(readFileSync(join(root, "routing/openapi.json"), "utf8"));
  const listed = Object.entries(paths).flatMap(([path, operations]) =>
    Object.keys(operations).map((method) => `${method.toUpperCase()} ${path}`),
  );
  const advice = 'list each route in scripts/openapi.ts, and run "npm run reference"';
  const unlisted = [...new Set(served)].filter((route) => !listed.includes(route));
  const unserved = listed.filter((route) => !served.includes(route));
  assert.deepEqual({ advice, unlisted, unserved }, { advice, unlisted: [], unserved: [] });
});
