import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { Refusal } from "../../src/event/message.ts";
import { JavaPattern } from "../../src/rules/cygnus/java/pattern.ts";
import { FILE_SINK, mistakeOf, reading, rulesOf } from "../config/support.ts";
import { SLOW } from "../sinks/rig.ts";
import { archivedIn } from "../support/archive.ts";
import { TestGateway } from "../support/gateway.ts";
import { casesOf, notify } from "./support.ts";

const cases = casesOf("name-mappings");
/** A bad template is refused at load, also in replacement-33, whose entity happens not to reach it. */
const isRefused = ({ id, rejected, throws }) =>
  rejected || (throws && id.startsWith("replacement-")) || id === "replacement-33";

/** Cygnus threw on these, where cygnet takes the missing list for an empty one. */
const WITHOUT_LIST = {
  "missing-12": { service: "lake" },
  "missing-13": {},
  "missing-15": { entityType: "Seat" },
  "missing-27": {},
  "missing-28": { service: "lake" },
  "missing-29": {},
};
const wantedOf = (one) => one.out ?? { ...one.in, ...WITHOUT_LIST[one.id] };

const entityRule = (rule) => ({ serviceMappings: [{ servicePathMappings: [{ entityMappings: [rule] }] }] });

test("every name-mapping case gives Cygnus's names, or is refused with its line", SLOW, () => {
  assert.equal(cases.length, 239);
  for (const one of cases) {
    if (isRefused(one)) {
      assert.match(
        mistakeOf(() => rulesOf(one.mappings)),
        /^rules.json:\d+: "serviceMappings/,
        one.id,
      );
      continue;
    }
    const { service, servicePath, entityId, entityType, attrs } = rulesOf(one.mappings).apply(one.in).reading;
    const names = attrs.map(({ name, wantedName, type }) => ({ name: wantedName ?? name, type }));
    assert.deepEqual(
      { id: one.id, service, servicePath, entityId, entityType, attrs: names },
      { id: one.id, ...wantedOf(one) },
    );
  }
});

test("the running gateway maps each case that a notification can carry", SLOW, async () => {
  const isSendable = ({ service, servicePath, entityId, entityType, attrs }) =>
    /^[!-~]+ \/[!-~]*$/.test(`${service} ${servicePath}`) && entityId && entityType && attrs.length > 0;
  const sent = cases.filter((one) => !isRefused(one) && isSendable(one.in));
  assert.ok(sent.length > 190, `${sent.length} cases`);
  await using gateway = await TestGateway.start(
    {
      sources: Object.fromEntries(sent.map(({ id }) => [id, { type: "http", port: 0 }])),
      rules: sent.map(({ id }) => ({ sources: [id], file: id })),
      sinks: { out: { ...FILE_SINK, batch: { timeout: "20ms" } } },
    },
    Object.fromEntries(sent.map(({ id, mappings }) => [id, JSON.stringify(mappings)])),
  );
  const { sources } = await gateway.status();
  for (const { id, in: input } of sent) {
    const attrs = Object.fromEntries(input.attrs.map(({ name, type }) => [name, { type, value: id }]));
    const headers = { "fiware-service": input.service, "fiware-servicepath": input.servicePath };
    const port = Number(sources[id].address.split(":").at(-1));
    assert.equal((await notify(port, [{ id: input.entityId, type: input.entityType, ...attrs }], headers)).status, 200);
  }
  await gateway.drained("out");
  const events = new Map(
    archivedIn(`${gateway.folder.path}/out`).map((event) => [Object.values(event.attrs)[0].value, event]),
  );
  for (const one of sent) {
    const { attrs, ...identity } = wantedOf(one);
    const event = events.get(one.id);
    for (const [field, name] of Object.entries(identity)) assert.equal(event[field], name, `${one.id} ${field}`);
    for (const { name } of attrs) assert.ok(name in event.attrs, `${one.id} ${name}`);
  }
});

test("a mappings file is read as leniently as Cygnus reads it", () => {
  const text = `# a note\r\n{ serviceMappings = [ // another\n { 'originalService': 1.50; newService: "a", newService: b#c\n } ] }`;
  assert.equal(rulesOf(text).apply(reading({ service: "1x50" })).reading.service, "b");
  assert.match(
    mistakeOf(() => rulesOf('#\n{ "serviceMappings": [\n{} {} ] }')),
    /^rules.json:3: not valid JSON: expected a comma/,
  );
  assert.match(
    mistakeOf(() => rulesOf('{ "serviceMappings": [\n{ "newService": "\\d" } ] }')),
    /^rules.json:2: .*doubled/,
  );
  assert.match(
    mistakeOf(() => rulesOf('{ "serviceMappings": [\n{ "newService": "a } ] }\n')),
    /^rules.json:2: .*closing quote/,
  );
});

test("what Cygnus does but was probably not meant earns a warning", () => {
  const warningsOf = (rule) => rulesOf(entityRule(rule)).files[0].ruleSet.warnings.join("\n");
  assert.match(warningsOf({ originalEntityId: ".*", newEntityId: "all" }), /:9: .*written twice/);
  assert.match(warningsOf({ newEntityType: "$1" }), /taken literally/);
  assert.match(warningsOf({ newEntityID: "x" }), /did you mean "newEntityId"/);
  assert.equal(warningsOf({ originalEntityId: "(.*)", newEntityId: "$1" }) + warningsOf({ newEntityId: "all" }), "");
});

test("Java's patterns mean what they mean in Java 17", () => {
  // Each answer is that of OpenJDK 17's replaceAll("<$0>").
  for (const [pattern, text, wanted] of JSON.parse(
    readFileSync(new URL("fixtures/java-patterns.json", import.meta.url), "utf8"),
  )) {
    const compiled = new JavaPattern(pattern, () => "");
    assert.equal(compiled.replaceAll(text, compiled.compileReplacement("<$0>")), wanted, pattern);
  }
  for (const unsupported of ["\\X", "\\G", "\\p{InOgham}", "(?<=a*b*)c", "\\N{DIGIT ONE}", "(?c)a", "[a&&]"]) {
    assert.throws(() => new JavaPattern(unsupported, () => ""), /cannot use the Java pattern/, unsupported);
  }
});

test(
  "a pattern that would backtrack for ever gives its answer if it is regular, and else refuses the message",
  SLOW,
  async () => {
    const entityId = "a".repeat(60);
    const map = (originalEntityId) =>
      rulesOf(entityRule({ originalEntityId, newEntityId: "x" })).apply(reading({ entityId }));
    assert.equal(map("(a+)+b").reading.entityId, entityId);
    assert.equal(map("(a+)+b|a+$").reading.entityId, "x");
    assert.throws(() => map("(a+)+\\1b"), Refusal);

    const config = { sources: { web: { type: "http", port: 0 } }, rules: "m.conf", sinks: { out: FILE_SINK } };
    await using gateway = await TestGateway.start(config, {
      "m.conf": JSON.stringify(entityRule({ originalEntityId: "(a+)+\\1b" })),
    });
    const port = Number((await gateway.status()).sources.web.address.split(":").at(-1));
    const refused = await notify(port, [{ id: entityId, type: "T", n: { value: 1 } }]);
    assert.deepEqual([refused.status, /m.conf:1: the pattern .* needs over/.test(await refused.text())], [400, true]);
    assert.equal((await notify(port, [{ id: "aab", type: "T", n: { value: 1 } }])).status, 200);
  },
);

test("grouping rules replace the path and the entity's whole name, and leave the service to name mappings", () => {
  const rule = (fields, regex, destination) => ({ id: 1, fields, regex, destination, fiware_service_path: "/all" });
  const grouping = {
    grouping_rules: [
      { ...rule(["entityId"], ".*", "skipped"), fiware_service_path: "all" },
      rule(["entityType", "entityId"], "Thingdev\\d", "things"),
      rule(["servicePath"], "/", "late"),
    ],
  };
  const mappings = {
    serviceMappings: [{ newService: "lake", servicePathMappings: [{ entityMappings: [{ newEntityId: "m" }] }] }],
  };
  function names(rules, fields?) {
    const { service, servicePath, entityId, entityType } = rules.apply(reading(fields)).reading;
    return [service, servicePath, entityId, entityType];
  }
  assert.deepEqual(names(rulesOf(grouping)), ["default", "/all", "", "things"]);
  assert.deepEqual(names(rulesOf(mappings, grouping)), ["lake", "/all", "", "things"]);
  assert.deepEqual(names(rulesOf(mappings, grouping), { servicePath: "/p", entityId: "x" }), [
    "lake",
    "/p",
    "x",
    "Thing",
  ]);
  assert.match(rulesOf(grouping).files[0].ruleSet.warnings.join(), /:10: .*skipped, as in Cygnus/);
});
