// Every key, default, route, flag and metric of the release is still there.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { freePort } from "../support/basics.ts";
import { runCygnet, TestGateway } from "../support/gateway.ts";
import { root } from "../support/programs.ts";
import { releasedBinary, releasedFolder, withoutRelease } from "./released.ts";

const options = { skip: withoutRelease, timeout: 170_000 };
const released = { command: [releasedBinary] };

/** `factsOf` gives one line for each thing that a user's program may count on. */
async function assertKept(factsOf: (isReleased: boolean) => string[] | Promise<string[]>) {
  const [old, current] = [await factsOf(true), new Set(await factsOf(false))];
  assert.ok(old.length > 3, "found nothing to compare");
  assert.deepEqual(
    old.filter((fact) => !current.has(fact)),
    [],
  );
}

const generated = (isReleased: boolean, name: string) =>
  JSON.parse(readFileSync(join(isReleased ? releasedFolder : root, "routing", name), "utf8"));

/** Each key with its default and its choices. A key that may be left out must stay so. */
function schemaFacts(node, at = ""): string[] {
  if (typeof node !== "object") return [];
  const type = node.properties?.type?.const;
  const here = type ? `${at}(${type})` : at;
  return [
    ...("default" in node ? [`${here} defaults to ${JSON.stringify(node.default)}`] : []),
    ...(node.enum ?? ("const" in node ? [node.const] : [])).map((choice) => `${here} takes ${choice}`),
    ...Object.entries(node.properties ?? {}).flatMap(([key, member]) => [
      `${here}.${key}`,
      ...(node.required?.includes(key) ? [] : [`${here}.${key} is optional`]),
      ...schemaFacts(member, `${here}.${key}`),
    ]),
    ...[node.anyOf, node.oneOf, node.allOf].flat().flatMap((choice) => schemaFacts(choice, here)),
    ...[node.items, node.additionalProperties].flatMap((inner) => schemaFacts(inner, `${here}.*`)),
  ];
}

/** A list that is a default may gain items. */
const eachItem = (fact: string) => {
  const [, start, list] = /^(.* defaults to )(\[\{.*)$/.exec(fact) ?? [];
  return list ? JSON.parse(list).map((item, index) => `${start}${JSON.stringify(item)} as item ${index}`) : [fact];
};

for (const name of ["config.schema.json", "rules.schema.json"]) {
  test(`${name} has the release's keys, choices and defaults`, options, () =>
    assertKept((isReleased) => schemaFacts(generated(isReleased, name)).flatMap(eachItem)),
  );
}

test("the built-in configuration is the release's", options, () => {
  assert.deepEqual(generated(false, "defaults.json"), generated(true, "defaults.json"));
});

test("the release's routes are there, with their parameters", options, () =>
  assertKept((isReleased) =>
    Object.entries(generated(isReleased, "openapi.json").paths).flatMap(([path, methods]) =>
      Object.entries(methods).flatMap(([method, { parameters = [] }]) => [
        `${method} ${path}`,
        ...parameters.map(({ name }) => `${method} ${path} ${name}`),
      ]),
    ),
  ),
);

test("the release's commands are there, with their flags", options, async () => {
  const commands = (await runCygnet(["--help"], released)).stdout.match(/(?<=^ {2})[a-z-]+/gm);
  await assertKept(async (isReleased) => {
    const facts = [];
    for (const command of commands) {
      const { stdout } = await runCygnet([command, "--help"], isReleased ? released : {});
      facts.push(...(stdout.match(/--[a-z][a-z-]*/g) ?? []).map((flag) => `${command} ${flag}`));
    }
    return facts;
  });
});

const keysOf = (value, at = "") =>
  Object.entries(typeof value === "object" ? (value ?? {}) : {}).flatMap(([key, member]) => [
    `${at}.${key}`,
    ...keysOf(member, `${at}.${key}`),
  ]);

test("the release's metrics and status fields are there", options, () =>
  assertKept(async (isReleased) => {
    const config = {
      sources: { web: { type: "http", port: await freePort() } },
      sinks: { archive: { type: "file", path: "archive" } },
    };
    await using gateway = await TestGateway.start(config, {}, isReleased ? released : {});
    const metrics = await (await gateway.admin("/metrics")).text();
    return [...metrics.match(/^# TYPE .*/gm), ...keysOf(await gateway.status())];
  }),
);
